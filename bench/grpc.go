package main

import (
	"context"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/bondkqml/bond/bench/orderpb"
)

// serveGRPC registers by hand what protoc would generate for three unary methods
// and a client stream, which is gRPC's way to send one-way.
func serveGRPC() string {
	var told atomic.Int64
	server := grpc.NewServer()
	l := listen()
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: "Echo",
		Methods: []grpc.MethodDesc{
			{MethodName: "Echo", Handler: func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
				in := new(wrapperspb.StringValue)
				return in, decode(in)
			}},
			{MethodName: "Order", Handler: func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
				in := new(orderpb.Order)
				return in, decode(in)
			}},
			{MethodName: "Told", Handler: func(any, context.Context, func(any) error, grpc.UnaryServerInterceptor) (any, error) {
				return wrapperspb.Int64(told.Load()), nil
			}},
		},
		Streams: []grpc.StreamDesc{{StreamName: "Notes", ClientStreams: true, Handler: func(_ any, s grpc.ServerStream) error {
			for s.RecvMsg(new(wrapperspb.StringValue)) == nil {
				told.Add(1)
			}
			return nil
		}}},
	}, nil)
	go func() { check(server.Serve(l)) }()
	return l.Addr().String()
}

type grpcClient struct {
	conn  *grpc.ClientConn
	notes grpc.ClientStream
}

func dialGRPC(address string) client {
	conn := must(grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials())))
	return grpcClient{conn, must(conn.NewStream(context.Background(), &grpc.StreamDesc{ClientStreams: true}, "/Echo/Notes"))}
}

func (c grpcClient) ask() string { return c.askText(payload) }

func (c grpcClient) askText(text string) string {
	out := new(wrapperspb.StringValue)
	check(c.conn.Invoke(context.Background(), "/Echo/Echo", wrapperspb.String(text), out))
	return out.Value
}

func (c grpcClient) askOrder() (note string, lines int) {
	out := new(orderpb.Order)
	check(c.conn.Invoke(context.Background(), "/Echo/Order", sampleProto, out))
	return out.Note, len(out.Lines)
}

func (c grpcClient) tell() { check(c.notes.SendMsg(wrapperspb.String(payload))) }

func (c grpcClient) told() int64 {
	out := new(wrapperspb.Int64Value)
	check(c.conn.Invoke(context.Background(), "/Echo/Told", new(wrapperspb.Int64Value), out))
	return out.Value
}
