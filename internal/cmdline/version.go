package cmdline

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/urfave/cli/v2"
)

// stamped is set by the linker, for internal/release.
var stamped string

func versionFlag() cli.Flag {
	return &cli.BoolFlag{Name: "version", Usage: "print the version", DisableDefaultText: true, Action: func(c *cli.Context, wanted bool) error {
		if !wanted {
			return nil
		}
		fmt.Println(c.App.Name, describeBuild())
		return ExitCode(0)
	}}
}

func describeBuild() string {
	version := stamped
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		version = info.Main.Version
	}
	if version == "" {
		version = "(devel)"
	}
	return fmt.Sprintf("%s %s %s/%s", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
