package main

import (
	"net"
	"net/rpc"
	"sync/atomic"
)

// Echo is the net/rpc service.
type Echo struct{ told atomic.Int64 }

// Echo returns its argument.
func (*Echo) Echo(in string, out *string) error { *out = in; return nil }

// Order returns its argument.
func (*Echo) Order(in, out *Order) error { *out = *in; return nil }

// Note counts a message.
func (e *Echo) Note(string, *struct{}) error { e.told.Add(1); return nil }

// Told returns the count.
func (e *Echo) Told(_ int, out *int64) error { *out = e.told.Load(); return nil }

func listen() net.Listener { return must(net.Listen("tcp", "127.0.0.1:0")) }

func serveNetRPC() string {
	server := rpc.NewServer()
	l := listen()
	check(server.Register(new(Echo)))
	go server.Accept(l)
	return l.Addr().String()
}

type rpcClient struct {
	*rpc.Client
	done chan *rpc.Call
}

func dialNetRPC(address string) client {
	return rpcClient{must(rpc.Dial("tcp", address)), make(chan *rpc.Call, 1)}
}

func (c rpcClient) ask() string { return c.askText(payload) }

func (c rpcClient) askText(text string) (out string) {
	check(c.Call("Echo.Echo", text, &out))
	return out
}

func (c rpcClient) askOrder() (note string, lines int) {
	var out Order
	check(c.Call("Echo.Order", &sampleOrder, &out))
	return out.Note, len(out.Lines)
}

// tell does not wait: net/rpc has no one-way call, so this is the nearest.
func (c rpcClient) tell() { c.Go("Echo.Note", payload, nil, c.done) }

func (c rpcClient) told() (n int64) {
	check(c.Call("Echo.Told", 0, &n))
	return n
}
