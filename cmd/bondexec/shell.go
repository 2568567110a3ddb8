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
	"github.com/bondkqml/bond/internal/frame"
	"github.com/bondkqml/bond/internal/textfile"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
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
			terminated, stop := cmdline.UntilSignal(context.WithoutCancel(c.Context), syscall.SIGTERM) // here Ctrl-C ends only a command
			defer stop()
			if cmdline.Terminated(c.Context) {
				return nil
			}
			sh.stopping, sh.out = terminated, cmdline.Stdout(terminated)
			return sh.runInteractive(context.WithoutCancel(c.Context))
		})),
	}
}

type shell struct {
	*client
	object   string          // set by use
	stopping context.Context // ends prompts and subscriptions, but lets a question have its answer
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
		if sh.stopping.Err() != nil { // and so the line may be cut short
			return failure
		} else if err != nil || isExit(line) {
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
	go func() { // not joined: a read of the terminal cannot be interrupted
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
	return ctx, func() { release(); cancel() }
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
			return strings.TrimSpace(text.String()), nil // its error says what is open
		} else if err != nil || text.Len() == 0 && strings.HasPrefix(strings.TrimSpace(line), ";") {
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
		fmt.Fprintln(os.Stderr, "error:", cmdline.Explain(err, "type help for the commands"))
	}
	return err == nil
}

func (sh *shell) execute(ctx context.Context, line string) error {
	words, err := typedValue("(" + line + ")")
	if err != nil || words.Len() == 0 {
		return err
	}
	command, args := words.At(0), itemsAfter(words, 1)
	switch {
	case command.Kind() == kqml.KindList:
		return sh.sendEach(ctx, words)
	case command.Is("help"):
		_, err := fmt.Fprintln(sh.out, shellHelp)
		return err
	case command.Is("use") && args.Len() <= 1:
		sh.object = args.At(0).Text()
		return nil
	}
	name := sh.object
	if name == "" {
		name, args = args.At(0).Text(), itemsAfter(args, 1)
	}
	switch n := args.Len(); {
	case name == "":
	case command.Is("get") && n <= 1:
		return sh.get(ctx, name, args.At(0).Text(), false)
	case command.Is("set") && n == 2:
		return sh.set(ctx, name, args.At(0).Text(), args.At(1))
	case command.Is("watch") && n <= 1:
		ctx, stop := sh.untilStopping(ctx)
		defer stop()
		return sh.watch(ctx, name, args.At(0).Text(), 0)
	case command.Is("describe") && n <= 1:
		return sh.describe(ctx, name, args.At(0).Text(), false)
	case command.Is("ask") && n == 1 && args.At(0).Kind() == kqml.KindList:
		return sh.ask(ctx, name, kqml.Request, args.At(0))
	case command.Is("ask") && n > 0:
		return sh.ask(ctx, name, kqml.Request, args)
	}
	return fmt.Errorf("cannot make out %q", line)
}

func itemsAfter(list kqml.Value, skip int) kqml.Value {
	var items []kqml.Value
	for item := range list.Items() {
		items = append(items, item)
	}
	return kqml.List(items[min(skip, len(items)):]...)
}

// sendEach sends whole messages and prints the replies that each is owed.
func (sh *shell) sendEach(ctx context.Context, messages kqml.Value) error {
	for item := range messages.Items() {
		m, err := item.Message()
		if err != nil {
			return errors.Unwrap(err)
		}
		if err := sh.send(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

func (sh *shell) send(ctx context.Context, m kqml.Message) error {
	name := m.Get(kqml.Receiver).Text()
	if name == "" {
		name = sh.object
	}
	to, label := sh.connection.Shadow(name), m.Get(kqml.ReplyWith)
	owed := ledger{}
	if owed.sent(m); len(owed) == 0 && !isAny(m, kqml.Achieve, kqml.Request, kqml.Insert, kqml.DeleteOne, kqml.DeleteAll) {
		return to.Send(ctx, m)
	}
	if !isAny(m, kqml.Subscribe, kqml.StreamAll) {
		reply, err := to.Ask(ctx, m)
		if err != nil {
			return err
		}
		return sh.printReply(reply, label)
	}
	open := to.Open
	if m.Is(kqml.Subscribe) {
		open = func(ctx context.Context, m kqml.Message) (*object.Slot[kqml.Message], error) {
			return to.Subscribe(ctx, m.Content())
		}
	}
	slot, err := open(ctx, m)
	if err != nil {
		return err
	}
	ctx, stop := sh.untilStopping(ctx)
	defer stop()
	for reply, err := range slot.All(ctx) {
		if err == nil {
			err = sh.printReply(reply, label)
		}
		if err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}

// printReply shows a reply as the answer to what was typed, without the name
// and label that the shell used on the wire.
func (sh *shell) printReply(reply kqml.Message, label kqml.Value) error {
	return sh.print(reply.With(kqml.Receiver, kqml.Value{}).With(kqml.InReplyTo, label).Value())
}
