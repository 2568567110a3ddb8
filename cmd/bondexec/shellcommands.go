package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file carries out the commands that the shell has read.

func (sh *shell) execute(ctx context.Context, line string) error {
	words, err := typedValue("(" + line + ")")
	if err != nil || words.Len() == 0 {
		return err
	}
	command := words.At(0)
	args := itemsAfter(words, 1)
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
		name = args.At(0).Text()
		args = itemsAfter(args, 1)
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
	return cmdline.Advise(fmt.Errorf("cannot make out %q", line), "type help for the commands")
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
	to := sh.connection.Shadow(name)
	label := m.Get(kqml.ReplyWith)
	owed := pendingAnswers{}
	owed.sent(m)
	if len(owed) == 0 && !isAny(m, kqml.Achieve, kqml.Request, kqml.Insert, kqml.DeleteOne, kqml.DeleteAll) {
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
