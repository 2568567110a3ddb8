//go:build !unix

package child

import (
	"os"
	"syscall"
)

// Without process groups, only the program itself can be ended.

var signals = map[string]syscall.Signal{"KILL": syscall.SIGKILL, "TERM": syscall.SIGKILL}

func signalName(s syscall.Signal) string { return s.String() }

func groupLeader() *syscall.SysProcAttr           { return nil }
func tie(*os.Process) (untie func(), _ error)     { return func() {}, nil }
func signalGroup(p *os.Process, _ syscall.Signal) { _ = p.Kill() }
func terminateGroup(p *os.Process)                { _ = p.Kill() }
func killGroup(p *os.Process)                     { _ = p.Kill() }
func groupLives(*os.Process) bool                 { return false }
