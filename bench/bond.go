package main

import (
	"context"
	"log/slog"

	"github.com/bondkqml/bond/object"
)

type text struct{ Text string }

var (
	echoing = object.NewSubprotocol("echoing")
	echo    = object.Ask[text, text](echoing, "echo")
	note    = object.Tell[text](echoing, "note")
	order   = object.Ask[Order, Order](echoing, "order")

	echoKind = must(object.NewKind("echo",
		object.Handle(echo, (*echoer).echo),
		object.HandleNotice(note, (*echoer).note),
		object.Handle(order, (*echoer).order),
	))
)

type echoer struct {
	Told int64 `kqml:"told"`
}

func (*echoer) echo(_ context.Context, t text) (text, error) { return t, nil }

func (e *echoer) note(context.Context, text) error {
	e.Told++
	return nil
}

func (*echoer) order(_ context.Context, o Order) (Order, error) { return o, nil }

func startBond(config object.Config) *object.Executable {
	slog.SetLogLoggerLevel(slog.LevelWarn)
	return must(object.Start(config))
}

func serveBond() string {
	exe := startBond(object.Config{Listen: []string{"tcp://127.0.0.1:0"}})
	must(exe.Add("echo", echoKind, &echoer{}))
	return exe.URLs()[0]
}

type bondClient struct{ echo *object.Shadow }

func dialBond(address string) client {
	return bondClient{must(startBond(object.Config{Connect: []string{address}}).Find(context.Background(), "echo"))}
}

func localBond() client {
	return bondClient{must(startBond(object.Config{}).Add("echo", echoKind, &echoer{})).Shadow()}
}

func (c bondClient) ask() string { return c.askText(payload) }

func (c bondClient) askText(s string) string {
	return must(echo.Call(context.Background(), c.echo, text{s})).Text
}

func (c bondClient) askOrder() (note string, lines int) {
	o := must(order.Call(context.Background(), c.echo, sampleOrder))
	return o.Note, len(o.Lines)
}

func (c bondClient) tell() { check(note.Send(context.Background(), c.echo, text{payload})) }
func (c bondClient) told() int64 {
	return must(object.Get[int64](context.Background(), c.echo, "told"))
}
