package cmdline

import (
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"
)

// The scripts know no commands or flags, so a saved one outlives an upgrade. They run
//
//	PROGRAM __complete :WORD EARLIER-WORD...
//
// and offer files if that prints nothing. The colon keeps a shell from dropping an empty word.
const completeCommand = "__complete"

var shells = []struct{ name, install, script string }{
	{"bash", "> ~/.local/share/bash-completion/completions/PROGRAM", `_PROGRAM() {
  local word rest
  COMPREPLY=()
  while read -r word rest; do
    [[ -z $word ]] || COMPREPLY+=("$word")
  done <<<"$("${1/#\~/$HOME}" __complete ":$2" "${COMP_WORDS[@]:1:COMP_CWORD-1}" 2>/dev/null)"
}
complete -o default -F _PROGRAM PROGRAM
`},
	{"zsh", `> "${fpath[1]}/_PROGRAM"`, `#compdef PROGRAM
_PROGRAM() {
  local -a found
  found=(${(f)"$(${(Q)~words[1]} __complete ":$PREFIX" "${(@)words[2,CURRENT-1]}" 2>/dev/null)"})
  found=("${(@)found/$'\t'/:}")
  if (( $#found )); then _describe PROGRAM found; else _files; fi
}
if [[ $funcstack[1] == _PROGRAM ]]; then _PROGRAM; else compdef _PROGRAM PROGRAM; fi
`},
	{"fish", "> ~/.config/fish/completions/PROGRAM.fish", `function __PROGRAM_complete
    set -l words (commandline -opc)
    set -l word (commandline -ct)
    set -l program (string replace -r '^~' $HOME -- $words[1])
    set -e words[1]
    set -l found ($program __complete ":$word" $words 2>/dev/null)
    set -q found[1]; and printf '%s\n' $found
end
complete -c PROGRAM -f -n '__PROGRAM_complete >/dev/null' -a '(__PROGRAM_complete)'
`},
	{"powershell", ">> $PROFILE", `Register-ArgumentCompleter -Native -CommandName PROGRAM, PROGRAM.exe -ScriptBlock {
    param($word, $command, $cursor)
    $earlier = @($command.CommandElements | Select-Object -Skip 1 |
        Where-Object { $_.Extent.EndOffset -lt $cursor } | ForEach-Object { $_.Extent.Text })
    & $command.GetCommandName() __complete ":$word" @earlier 2>$null | ForEach-Object {
        $name, $usage = $_ -split '\t', 2
        [System.Management.Automation.CompletionResult]::new($name, $name, 'ParameterValue', $usage)
    }
}
`},
}

// CompletionCommand returns the command that prints a program's completion scripts.
func CompletionCommand(program string) *cli.Command {
	command := &cli.Command{Name: "completion", Usage: "print a script that has a shell complete commands and flags", Description: "Examples:", Action: NeedSubcommand}
	for _, shell := range shells {
		example := strings.ReplaceAll("\n  PROGRAM completion "+shell.name+" "+shell.install, "PROGRAM", program)
		command.Description += example
		command.Subcommands = append(command.Subcommands, &cli.Command{
			Name: shell.name, Usage: "print the script for " + shell.name, Description: "Example:" + example,
			Action: func(c *cli.Context) error {
				if c.Args().Present() {
					return Usagef("unexpected argument %q", c.Args().First())
				}
				_, err := fmt.Print(strings.ReplaceAll(shell.script, "PROGRAM", program))
				return err
			},
		})
	}
	return command
}

// complete prints the commands or flags that word could become, each with a tab and its usage.
func complete(w io.Writer, app *cli.App, word string, earlier []string) {
	command := &cli.Command{Flags: app.Flags, Subcommands: app.Commands}
	isValue := false
	for _, arg := range earlier {
		if sub := command.Command(arg); sub != nil && !isValue {
			command = sub
		} else if arg == "--" {
			return
		}
		isValue = !isValue && strings.HasPrefix(arg, "-") && takesValue(command, strings.TrimLeft(arg, "-"))
	}
	offer := func(name, usage string) {
		if !isValue && strings.HasPrefix(name, word) {
			fmt.Fprintf(w, "%s\t%s\n", name, strings.ReplaceAll(usage, "`", ""))
		}
	}
	for _, sub := range command.Subcommands {
		offer(sub.Name, sub.Usage)
	}
	if !strings.HasPrefix(word, "-") {
		return
	}
	for _, flag := range append(command.VisibleFlags(), cli.HelpFlag) {
		if documented, ok := flag.(cli.DocGenerationFlag); ok {
			offer("--"+flag.Names()[0], documented.GetUsage())
		}
	}
}
