package main

import (
	"bufio"
	"io"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
)

// Raw TCP is the floor: lines with a one-byte tag, no names, labels or types,
// and a connection for each caller.
const (
	tagAsk  = '?'
	tagTell = '!'
	tagTold = '#'
)

func serveTCP() string {
	l := listen()
	var told atomic.Int64
	go func() {
		for {
			go serveLines(must(l.Accept()), &told)
		}
	}()
	return l.Addr().String()
}

func serveLines(conn net.Conn, told *atomic.Int64) {
	for lines := bufio.NewReaderSize(conn, 64<<10); ; {
		line, err := lines.ReadSlice('\n')
		switch {
		case err != nil:
			return
		case line[0] == tagAsk:
			must(conn.Write(line[1:]))
		case line[0] == tagTell:
			told.Add(1)
		default:
			must(io.WriteString(conn, strconv.FormatInt(told.Load(), 10)+"\n"))
		}
	}
}

type tcpClient struct {
	idle           chan *bufio.ReadWriter
	oneWay         *bufio.ReadWriter
	question, note string
}

func dialTCP(address string) client {
	dial := func() *bufio.ReadWriter {
		conn := must(net.Dial("tcp", address))
		return bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriterSize(conn, 64<<10))
	}
	c := &tcpClient{make(chan *bufio.ReadWriter, 64), dial(), string(tagAsk) + payload + "\n", string(tagTell) + payload + "\n"}
	for range cap(c.idle) {
		c.idle <- dial()
	}
	return c
}

func roundTrip(conn *bufio.ReadWriter, line string) string {
	must(conn.WriteString(line))
	check(conn.Flush())
	return strings.TrimSuffix(must(conn.ReadString('\n')), "\n")
}

func (c *tcpClient) ask() string {
	conn := <-c.idle
	defer func() { c.idle <- conn }()
	return roundTrip(conn, c.question)
}

func (c *tcpClient) tell() { must(c.oneWay.WriteString(c.note)) }

func (c *tcpClient) told() int64 {
	return must(strconv.ParseInt(roundTrip(c.oneWay, string(tagTold)+"\n"), 10, 64))
}
