//go:build linux

package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
)

// A process is a child of this one. If it is this program in another role, it prints
// a line when it is ready, and ends when its standard input does.
type process struct {
	cmd   *exec.Cmd
	leash io.Closer
	out   *bufio.Reader
}

// childCommand makes a command whose process ends with this one, even while it is paused.
func childCommand(program string, arguments ...string) *exec.Cmd {
	cmd := exec.Command(program, arguments...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

func startProcess[S any](role string, settings S) (p *process, ready string) {
	cmd := childCommand(must(os.Executable()), "-role", role, "-spec", string(must(json.Marshal(settings))),
		"-cap", strconv.Itoa(*capMiB), "-v="+strconv.FormatBool(*verbose))
	// not thousands of stacks
	cmd.Stderr = os.Stderr
	cmd.Env = append(os.Environ(), "GOTRACEBACK=none")
	p = &process{cmd, must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))}
	check(cmd.Start())
	return p, p.line()
}

func (p *process) line() string {
	line, err := p.out.ReadString('\n')
	if err != nil {
		fatalf("%s has ended: %v", p.cmd.Args[2], p.cmd.Wait())
	}
	return strings.TrimSpace(line)
}

func (p *process) signal(s syscall.Signal) { check(p.cmd.Process.Signal(s)) }

// kill reports whether the process had lived until now.
func (p *process) kill() bool {
	_ = p.cmd.Process.Kill() // Wait tells
	_ = p.cmd.Wait()
	return p.cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL
}

// peakMemory is the most that the process has had resident, or 0 if it has died.
func (p *process) peakMemory() int64 {
	var kib int64
	_, rest, _ := strings.Cut(string(must(os.ReadFile(p.proc("status")))), "VmHWM:")
	_, _ = fmt.Sscan(rest, &kib)
	return kib << 10
}

func (p *process) proc(file string) string {
	return fmt.Sprintf("/proc/%d/%s", p.cmd.Process.Pid, file)
}

// enterRole is the child's side of startProcess. Past the cap, allocations fail
// and the process dies.
func enterRole[S any]() (settings S) {
	limit := uint64(*capMiB) << 20
	check(syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: limit, Max: limit}))
	check(json.Unmarshal([]byte(*spec), &settings))
	return settings
}

func awaitLeash() { must(io.Copy(io.Discard, os.Stdin)) }
