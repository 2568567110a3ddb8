package main

import (
	"log/slog"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/bondkqml/bond/bench/orderpb"
)

type echoActor struct{ told int64 }

func (a *echoActor) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *wrapperspb.StringValue:
		if ctx.Sender() != nil {
			ctx.Respond(m)
		} else {
			a.told++
		}
	case *orderpb.Order:
		ctx.Respond(m)
	case *wrapperspb.Int64Value:
		ctx.Respond(wrapperspb.Int64(a.told))
	}
}

var echoProps = actor.PropsFromProducer(func() actor.Actor { return new(echoActor) })

func newActorSystem() *actor.ActorSystem {
	return actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }))
}

func newRemoteActorSystem() *actor.ActorSystem {
	system := newActorSystem()
	remote.NewRemote(system, remote.Configure("127.0.0.1", 0)).Start()
	return system
}

func serveProtoactor() string {
	system := newRemoteActorSystem()
	must(system.Root.SpawnNamed(echoProps, "echo"))
	return system.Address()
}

type actorClient struct {
	root *actor.RootContext
	echo *actor.PID
}

func dialProtoactor(address string) client {
	return actorClient{newRemoteActorSystem().Root, actor.NewPID(address, "echo")}
}

func localProtoactor() client {
	root := newActorSystem().Root
	return actorClient{root, root.Spawn(echoProps)}
}

func (c actorClient) ask() string {
	return must(c.root.RequestFuture(c.echo, wrapperspb.String(payload), time.Minute).Result()).(*wrapperspb.StringValue).Value
}

func (c actorClient) askOrder() (note string, lines int) {
	o := must(c.root.RequestFuture(c.echo, sampleProto, time.Minute).Result()).(*orderpb.Order)
	return o.Note, len(o.Lines)
}

func (c actorClient) tell() { c.root.Send(c.echo, wrapperspb.String(payload)) }

func (c actorClient) told() int64 {
	return must(c.root.RequestFuture(c.echo, wrapperspb.Int64(0), time.Minute).Result()).(*wrapperspb.Int64Value).Value
}
