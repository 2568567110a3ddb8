package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/bondkqml/bond/directory/cluster"
	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// hangUpTimeout is how long send waits, once nothing is owed, for an agent that
// does not hang up in return.
const hangUpTimeout = time.Second

func sendCommand() *cli.Command {
	return &cli.Command{
		Name: "send", ArgsUsage: "[MESSAGE]",
		Usage: "send messages as they are, and print the replies",
		Description: "Without MESSAGE it sends those on standard input. It ends when every question has its answer,\n" +
			"and a subscription runs until interrupted. An error, sorry or deny gives exit code 1.\n\n" +
			"Example:\n  bondexec send '(ask-one :receiver counter :reply-with q :content (get value))'",
		Flags:  clientFlags(),
		Action: send,
	}
}

func send(c *cli.Context) error {
	address, err := cmdline.Address(c, "to", c.String("to"))
	if err := cmp.Or(wantArgs(c, 0, 1), err, checkTimeout(c)); err != nil {
		return err
	}
	returnTo, err := newReturnAddress(c)
	if err != nil {
		return err
	}
	name, in := inputOf(c)
	ctx, cancel := context.WithCancel(c.Context)
	defer cancel()
	conn, err := dialBare(ctx, c, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	x := &exchange{
		conn: conn, timeout: c.Duration("timeout"), out: kqml.NewWriter(cmdline.Stdout(c.Context)),
		events: make(chan func() error), owed: pendingAnswers{}, returnTo: returnTo,
	}
	x.out.Pretty = c.Bool("pretty")
	// Nothing waits for this goroutine, because a read of standard input cannot be interrupted.
	go x.write(ctx, name, in)
	go x.read(ctx)
	return x.run(ctx)
}

// inputOf returns a command's argument, or else standard input.
func inputOf(c *cli.Context) (name string, in io.Reader) {
	if c.Args().Present() {
		return "<argument>", strings.NewReader(c.Args().First())
	}
	return "<stdin>", cmdline.Input(c.Context, os.Stdin)
}

// dialBare makes a connection with no executable behind it, to last as ctx does.
func dialBare(ctx context.Context, c *cli.Context, address transport.Address) (transport.Conn, error) {
	if address.IsNATS() {
		stream, err := cluster.Dial(ctx, cmdline.NATS(address))
		if err != nil {
			return nil, err
		}
		return transport.Stream(stream), nil
	}
	config, err := cmdline.ClientConfig(c)
	if err != nil {
		return nil, err
	}
	conn, err := transport.Dial(ctx, transport.System{}, address, transport.TLS{Config: config.TLS, Authenticates: config.Guard != nil})
	if err != nil || config.Guard == nil {
		return conn.Conn, err
	}
	hangUp := func() { _ = conn.Close() }
	defer time.AfterFunc(c.Duration("timeout"), hangUp).Stop()
	channel := object.Channel{Conn: conn, Dialed: true, TLS: true, Binding: conn.Binding, Name: address.Name, Close: func(error) { hangUp() }}
	if _, err := config.Guard.Admit(ctx, channel); err != nil {
		hangUp()
		return nil, fmt.Errorf("cannot connect to %s: %w", address, err)
	}
	return conn.Conn, nil
}

// An exchange is one run of send. Its reader and writer pass what happens to
// run as functions, so that only run touches the state.
type exchange struct {
	conn     transport.Conn
	timeout  time.Duration
	out      *kqml.Writer
	events   chan func() error
	returnTo *returnAddress

	owed        pendingAnswers
	sentAll     bool
	failed      bool
	registerErr error // registerErr says why the return address could not be registered.
}

func (x *exchange) post(ctx context.Context, event func() error) {
	select {
	case x.events <- event:
	case <-ctx.Done():
	}
}

func (x *exchange) write(ctx context.Context, name string, in io.Reader) {
	wire := kqml.NewWriter(x.conn)
	err := eachMessage(name, in, nil, func(m kqml.Message) error {
		x.post(ctx, func() error {
			x.owed.sent(m)
			return nil
		})
		stuck := time.AfterFunc(x.timeout, func() { _ = x.conn.Close() })
		defer stuck.Stop()
		for _, next := range x.returnTo.prepare(m) {
			if err := wire.Write(next); err != nil {
				return transport.Plain(err)
			}
		}
		return nil
	})
	x.post(ctx, func() error {
		x.sentAll = true
		if errors.Is(err, cmdline.ErrReported) {
			x.failed = true
			err = nil
		}
		return err
	})
}

func (x *exchange) read(ctx context.Context) {
	replies := kqml.NewReader(x.conn)
	for ctx.Err() == nil {
		m, err := replies.Read()
		if _, malformed := errors.AsType[*kqml.SyntaxError](err); malformed {
			x.post(ctx, func() error { return fmt.Errorf("the reply is not KQML: %w", err) })
		} else if err == nil {
			x.post(ctx, func() error { return x.receive(m) })
		} else if !errors.Is(err, transport.ErrFrameEnd) {
			x.post(ctx, func() error { return errHungUp })
			return
		}
	}
}

func (x *exchange) receive(m kqml.Message) error {
	if err := x.returnTo.refusal(m); err != nil {
		x.registerErr = err // Objects answer all the same, so this matters only if an answer is missing.
		return nil
	}
	x.owed.received(m)
	x.failed = x.failed || object.ErrorOf(m) != nil
	return x.out.Write(x.returnTo.hide(m))
}

var errHungUp = object.ErrUnreachable.Errorf("the other end closed the connection")

func (x *exchange) run(ctx context.Context) error {
	err := x.until(ctx, x.timeout, func() bool { return x.sentAll && len(x.owed) == 0 })
	if err == nil {
		_ = x.conn.CloseWrite() // Bond answers all that it has read, and then hangs up.
		if err = x.until(ctx, hangUpTimeout, func() bool { return false }); errors.Is(err, errHungUp) || errors.Is(err, errSilent) {
			err = nil
		}
	}
	switch {
	case errors.Is(err, errSilent) && x.registerErr != nil:
		return object.ErrTimeout.Errorf("no answer within %v; an agent cannot answer, as no name could be registered: %v", x.timeout, x.registerErr)
	case errors.Is(err, errSilent):
		return object.ErrTimeout.Errorf("no answer within %v", x.timeout)
	case err != nil && ctx.Err() == nil:
		return err
	case x.failed:
		return cmdline.ErrReported
	}
	return nil
}

var errSilent = errors.New("silence")

// until takes events until done holds. Silence ends it only when all is sent
// and no subscription is running.
func (x *exchange) until(ctx context.Context, timeout time.Duration, done func() bool) error {
	for !done() {
		var silence <-chan time.Time
		if x.sentAll {
			silence = time.After(timeout)
		}
		select {
		case event := <-x.events:
			if err := event(); err != nil {
				return err
			}
		case <-silence:
			if !x.owed.subscribed() {
				return errSilent
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
