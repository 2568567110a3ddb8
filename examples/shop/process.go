package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// childVariable tells a copy of this program that its arguments are those of serve.
const childVariable = "SHOP_EXAMPLE_SERVER"

// A town is the three servers, each in a process of its own.
type town struct {
	dir, shopURL string
	running      map[string]*exec.Cmd
}

func startTown() *town {
	t := &town{dir: must(os.MkdirTemp("", "shop")), shopURL: anyPort, running: map[string]*exec.Cmd{}}
	t.shopURL = t.start("shop")
	t.start("warehouse")
	t.start("bank")
	return t
}

// start returns the server's URL, once that listens.
func (t *town) start(name string) string {
	cmd := exec.Command(must(os.Executable()), name, filepath.Join(t.dir, name), t.shopURL)
	cmd.Env = append(os.Environ(), childVariable+"=1")
	cmd.Stderr = os.Stderr
	must(cmd.StdinPipe())
	out := must(cmd.StdoutPipe())
	check(cmd.Start())
	t.running[name] = cmd
	return strings.TrimSpace(must(bufio.NewReader(out).ReadString('\n')))
}

// kill sends SIGKILL.
func (t *town) kill(name string) {
	check(t.running[name].Process.Kill())
	_ = t.running[name].Wait() // The error only says that it was killed.
	delete(t.running, name)
}

func (t *town) close() {
	for name := range t.running {
		t.kill(name)
	}
	check(os.RemoveAll(t.dir))
}

// serveIfChild serves until the parent has gone, if this process is one of a town's.
func serveIfChild() bool {
	if os.Getenv(childVariable) == "" {
		return false
	}
	fmt.Println(serve(os.Args[1], os.Args[2], os.Args[3]).URLs()[0])
	must(io.Copy(io.Discard, os.Stdin))
	return true
}
