package cmdline

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// stamped is set by the linker, for internal/release.
var stamped string

// Version is what --version prints after the program's name.
func Version() string {
	version := stamped
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		version = info.Main.Version
	}
	if version == "" {
		version = "(devel)"
	}
	return fmt.Sprintf("%s %s %s/%s", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
