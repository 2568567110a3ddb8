package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/bondkqml/bond/internal/testing/cmdtest"
	"github.com/bondkqml/bond/internal/testing/is"
)

func TestSIGTERMGivesTheShellsTerminalBack(t *testing.T) {
	t.Parallel()
	_, url := serving(t, "--demo")
	shell, echoes := cmdtest.StartOnTerminal(t, bondexec("shell", "--to", url))
	shell.Err.After("Type help")
	shell.Type("ask counter add :n 40\rask counter add :n 2\r")
	shell.Out.After("42")
	is.Equal(t, echoes(), false)
	shell.Terminate()
	is.Equal(t, echoes(), true)
}

func TestShellsComplete(t *testing.T) {
	t.Parallel()
	for shell, c := range map[string]struct{ flag, load string }{
		"bash": {"--norc", "eval \"$(bondexec completion bash)\""},
		"zsh":  {"-f", "autoload compinit; compinit -uD; source <(bondexec completion zsh)"},
		"fish": {"--no-config", "bondexec completion fish | source"},
	} {
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			if _, err := exec.LookPath(shell); err != nil {
				is.Missing(t, shell)
			}
			cmd := exec.Command(shell, c.flag, "-i")
			cmd.Dir = t.TempDir()
			cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + cmd.Dir, "GORACE=atexit_sleep_ms=0"}
			is.OK(t, os.WriteFile(filepath.Join(cmd.Dir, "talk.kqml"), []byte("(tell :content (completed))"), 0o600))
			p, _ := cmdtest.StartOnTerminal(t, cmd)
			p.Type(c.load + "\nbondexec fm\t--pre\ttal\t\nexit\n")
			p.Out.After("(completed)")
		})
	}
}
