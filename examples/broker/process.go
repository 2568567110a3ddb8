package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
)

// childVariable tells a copy of this program what to host.
const childVariable = "BROKER_EXAMPLE_HOST"

type process struct {
	cmd *exec.Cmd
	url string
}

// spawn calls host in a process of its own, and waits until that listens.
func spawn(name, hub string, ppm int) process {
	cmd := exec.Command(must(os.Executable()))
	cmd.Env = append(os.Environ(), fmt.Sprintf("%s=%s %s %d", childVariable, name, hub, ppm))
	cmd.Stderr = os.Stderr
	must(cmd.StdinPipe())
	out := must(cmd.StdoutPipe())
	must(0, cmd.Start())
	return process{cmd, strings.TrimSpace(must(bufio.NewReader(out).ReadString('\n')))}
}

func (p process) kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait() // it says "killed"
}

// serveIfChild serves until the parent has gone, if this is such a process.
func serveIfChild() bool {
	var name, hub string
	var ppm int
	if _, err := fmt.Sscan(os.Getenv(childVariable), &name, &hub, &ppm); err != nil {
		return false
	}
	fmt.Println(host(name, hub, ppm).URLs()[0])
	must(io.Copy(io.Discard, os.Stdin))
	return true
}
