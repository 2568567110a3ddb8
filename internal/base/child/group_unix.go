//go:build unix

package child

import (
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

var signals = map[string]syscall.Signal{
	"HUP": syscall.SIGHUP, "INT": syscall.SIGINT, "QUIT": syscall.SIGQUIT, "KILL": syscall.SIGKILL, "TERM": syscall.SIGTERM,
	"USR1": syscall.SIGUSR1, "USR2": syscall.SIGUSR2, "STOP": syscall.SIGSTOP, "CONT": syscall.SIGCONT,
}

func signalName(s syscall.Signal) string { return strings.TrimPrefix(unix.SignalName(s), "SIG") }

func signalGroup(p *os.Process, s syscall.Signal) { _ = syscall.Kill(-p.Pid, s) } // it may have gone
func terminateGroup(p *os.Process)                { signalGroup(p, syscall.SIGTERM) }
func killGroup(p *os.Process)                     { signalGroup(p, syscall.SIGKILL) }
func groupLives(p *os.Process) bool               { return syscall.Kill(-p.Pid, 0) == nil }
