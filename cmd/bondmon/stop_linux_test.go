package main

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/internal/testing/cmdtest"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

func TestSIGTERMLetsARequestFinish(t *testing.T) {
	t.Parallel()
	_, url := serveDemo(t, "alpha")
	p := cmdtest.Start(t, bondmon(t, "--connect", url, "--http", ":0"))
	address := p.Err.After("listening on http://")
	conn := is.Must(net.Dial("tcp", address))
	defer conn.Close()
	replies := bufio.NewReader(conn)
	status := func() int {
		response, err := http.ReadResponse(replies, nil)
		is.OK(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	fmt.Fprintf(conn, "POST /open HTTP/1.1\r\nHost: %s\r\nOrigin: http://%[1]s\r\nExpect: 100-continue\r\nContent-Length: 6\r\n\r\n", address)
	is.Equal(t, status(), http.StatusContinue)
	p.Signal()
	is.Eventually(t, "it stops listening", func() bool {
		probe, err := net.Dial("tcp", address)
		return err != nil || probe.Close() != nil
	})
	fmt.Fprint(conn, "(tell)")
	is.Equal(t, status(), http.StatusOK)
	p.Done()
}

func TestSIGTERMEndsTop(t *testing.T) {
	t.Parallel()
	_, url := serveDemo(t, "alpha")
	piped := cmdtest.Start(t, bondmon(t, "top", "--connect", url))
	live, echoes := cmdtest.StartOnTerminal(t, bondmon(t, "top", "--connect", url))
	piped.Out.After("alpha")
	piped.Terminate()
	is.Eventually(t, "top has the terminal", func() bool { return !echoes() })
	live.Terminate()
	is.Equal(t, echoes(), true)
}

func TestSIGTERMEndsATraceThatIsNotRead(t *testing.T) {
	t.Parallel()
	exe, url := serveDemo(t, "alpha")
	p := cmdtest.Start(t, bondmon(t, "trace", "--connect", url, "echo"))
	p.Err.After("tracing")
	for range 100 {
		is.Must(demo.Echo.Call(t.Context(), exe.Local("echo"), demo.EchoArgs{Value: kqml.String(strings.Repeat("x", 2000))}))
	}
	p.Out.After("echo")
	p.Terminate()
}
