//go:build !unix

package child

import (
	"os"
	"syscall"
)

// Without process groups, only the program itself can be ended.

func groupLeader() *syscall.SysProcAttr { return nil }
func terminateGroup(p *os.Process)      { _ = p.Kill() }
func killGroup(p *os.Process)           { _ = p.Kill() }
