package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/peterh/liner"
	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/internal/syntax/frame"
	"github.com/bondkqml/bond/internal/syntax/textfile"
	"github.com/bondkqml/bond/kqml"
)

const shellHelp = `get OBJECT [PROPERTY]           print a property, or all of them
set OBJECT PROPERTY VALUE       change a property
ask OBJECT OPERATION [:K V]...  call an operation
watch OBJECT [PROPERTY]         print changes until Ctrl-C
describe OBJECT [SUBPROTOCOL]   print what it speaks
use [OBJECT]                    leave OBJECT out of the commands above, or stop doing so
(VERB :receiver OBJECT ...)     send any message, on as many lines as it takes
help, exit`

func shellCommand() *cli.Command {
	return &cli.Command{
		Name: "shell", ArgsUsage: "[OBJECT]",
		Usage:       "talk to objects at a prompt, with history, line editing and completion",
		Description: shellHelp + "\n\nExample:\n  bondexec shell counter",
		Flags:       clientFlags(),
		Action: cmdline.Endless(withClient(0, 1, func(c *cli.Context, cl *client) error {
			sh := &shell{client: cl, object: c.Args().First(), stopping: c.Context}
			if !cmdline.IsTerminal(os.Stdin) || !cmdline.IsTerminal(os.Stdout) {
				return sh.runScript(context.WithoutCancel(c.Context))
			}
			// In the shell, Ctrl-C ends only the current command.
			terminated, stop := cmdline.UntilSignal(context.WithoutCancel(c.Context), syscall.SIGTERM)
			defer stop()
			if cmdline.Terminated(c.Context) {
				return nil
			}
			sh.stopping = terminated
			sh.out = cmdline.Stdout(terminated)
			return sh.runInteractive(context.WithoutCancel(c.Context))
		})),
	}
}

type shell struct {
	*client
	object   string          // object is set by the use command.
	stopping context.Context // stopping ends prompts and subscriptions, but lets a question have its answer.
}

// runScript takes commands from a file or pipe. One that fails gives exit
// code 1, after the rest have run.
func (sh *shell) runScript(ctx context.Context) error {
	lines := bufio.NewScanner(textfile.NewReader(cmdline.Input(sh.stopping, os.Stdin)))
	lines.Buffer(nil, kqml.DefaultMaxSize)
	var failure error
	for {
		line, err := readCommand(func(bool) (string, error) {
			if !lines.Scan() {
				return "", errors.Join(io.EOF, lines.Err())
			}
			return lines.Text(), nil
		})
		// The shell is stopping, so the line may have been cut short.
		if sh.stopping.Err() != nil {
			return failure
		}
		if err != nil || isExit(line) {
			break
		}
		if !sh.try(ctx, line) {
			failure = cmdline.ErrReported
		}
	}
	return errors.Join(failure, lines.Err())
}

func (sh *shell) runInteractive(ctx context.Context) error {
	editor := liner.NewLiner()
	defer editor.Close()
	editor.SetCtrlCAborts(true)
	editor.SetTabCompletionStyle(liner.TabPrints)
	editor.SetWordCompleter(func(line string, at int) (string, []string, string) { return sh.complete(ctx, line, at) })
	defer useHistory(editor)()
	fmt.Fprintln(os.Stderr, "Type help for the commands, Tab to complete, and Ctrl-D to leave.")
	for sh.stopping.Err() == nil {
		line, err := readCommand(func(continued bool) (string, error) {
			if continued {
				return sh.prompt(editor, "... ")
			}
			return sh.prompt(editor, cmdline.OneLine(sh.object)+"> ")
		})
		switch {
		case errors.Is(err, liner.ErrPromptAborted), err == nil && line == "":
			continue
		case errors.Is(err, io.EOF), errors.Is(err, context.Canceled), isExit(line):
			return nil
		case err != nil:
			return err
		}
		editor.AppendHistory(strings.ReplaceAll(line, "\n", " "))
		sh.try(ctx, line)
	}
	return nil
}

func (sh *shell) prompt(editor *liner.State, text string) (string, error) {
	var line string
	typed := make(chan error, 1)
	// Nothing waits for this goroutine, because a read of the terminal cannot be interrupted.
	go func() {
		var err error
		line, err = editor.Prompt(text)
		typed <- err
	}()
	select {
	case err := <-typed:
		return line, err
	case <-sh.stopping.Done():
		fmt.Println()
		return "", sh.stopping.Err()
	}
}

// untilStopping returns the context for a command that has no end of its own.
func (sh *shell) untilStopping(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	release := context.AfterFunc(sh.stopping, cancel)
	return ctx, func() {
		release()
		cancel()
	}
}

// useHistory loads the history, and returns a function that saves it. A shell
// works without one, so failures are ignored.
func useHistory(editor *liner.State) (save func()) {
	dir, err := os.UserCacheDir()
	if err != nil {
		return func() {}
	}
	path := filepath.Join(dir, "bond", "history")
	if text, err := os.ReadFile(path); err == nil {
		_, _ = editor.ReadHistory(strings.NewReader(string(text)))
	}
	return func() {
		var text strings.Builder
		_, _ = editor.WriteHistory(&text)
		_ = os.MkdirAll(filepath.Dir(path), 0o700)
		_ = os.WriteFile(path, []byte(text.String()), 0o600)
	}
}

func isExit(line string) bool { return line == "exit" || line == "quit" }

// readCommand joins lines until their parentheses and strings are closed.
func readCommand(readLine func(continued bool) (string, error)) (string, error) {
	var text strings.Builder
	var scanner frame.Scanner
	scanner.Scan([]byte("("))
	for {
		line, err := readLine(text.Len() > 0)
		if errors.Is(err, io.EOF) && text.Len() > 0 {
			return strings.TrimSpace(text.String()), nil // Parsing it gives an error that says what is still open.
		}
		if err != nil || text.Len() == 0 && strings.HasPrefix(strings.TrimSpace(line), ";") {
			return "", err
		}
		text.WriteString(line + "\n")
		_, overClosed := scanner.Scan([]byte(line + "\n"))
		probe := scanner
		if _, closed := probe.Scan([]byte(")")); closed || overClosed {
			return strings.TrimSpace(text.String()), nil
		}
	}
}

func (sh *shell) try(ctx context.Context, line string) bool {
	ctx, stop := cmdline.UntilSignal(ctx, os.Interrupt)
	defer stop()
	err := sh.execute(ctx, line)
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", cmdline.Explain(err))
	}
	return err == nil
}
