//go:build !linux

package script

import "os"

func ownProgram() (string, error) { return os.Executable() }

// capAddressSpace leaves it to the watchdog.
func capAddressSpace(int) {}
