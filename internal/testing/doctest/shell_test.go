package doctest

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/base/child"
	"github.com/bondkqml/bond/internal/testing/is"
)

// A shell is a running sh in an empty folder, with both its outputs in one pipe, as on a terminal.
type shell struct {
	t   *testing.T
	dir string
	in  io.Writer
	out *os.File
}

func startShell(t *testing.T, env ...string) *shell {
	if runtime.GOOS == "windows" {
		is.Missing(t, "a Unix shell")
	}
	out, written, err := os.Pipe()
	is.OK(t, err)
	defer written.Close()
	cmd := exec.Command("sh")
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = t.TempDir(), append(os.Environ(), env...), written, written
	in := is.Must(cmd.StdinPipe())
	process, err := child.Start(cmd)
	is.OK(t, err)
	t.Cleanup(func() {
		process.Stop() // and whatever it has left in the background
		_ = out.Close()
	})
	return &shell{t, cmd.Dir, in, out}
}

const (
	prompt = "<prompt>\n"
	// A command may have to compile. One in the background has only to speak.
	commandTimeout, outputTimeout = 5 * time.Minute, time.Minute
)

// padding varies with the widest entry of a table's column.
var padding = regexp.MustCompile(`[ \t]+`)

// run types a command, and waits until it has ended and the output is what is wanted.
func (s *shell) run(command, want string) {
	s.t.Helper()
	pattern := strings.NewReplacer("\n…\n", "(?s:.*)", "…", ".*").Replace(regexp.QuoteMeta("\n" + want + "\n"))
	pattern = padding.ReplaceAllString(pattern, padding.String())
	if want == "" {
		pattern = "\n"
	}
	wanted := regexp.MustCompile("^" + pattern + "$")
	is.Must(fmt.Fprintf(s.in, "{ %s\n} </dev/null; printf '%s'\n", command, prompt))
	is.OK(s.t, s.out.SetReadDeadline(time.Now().Add(commandTimeout)))
	for got, buffer := "\n", make([]byte, 4096); ; {
		n, err := s.out.Read(buffer)
		got += string(buffer[:n])
		before, after, ended := strings.Cut(got, prompt)
		switch {
		case ended && wanted.MatchString(before+after):
			return
		case err != nil:
			s.t.Fatalf("$ %s\ngot:%s\nwant:\n%s\n%v", command, before+after, want, err)
		case ended:
			is.OK(s.t, s.out.SetReadDeadline(time.Now().Add(outputTimeout)))
		}
	}
}
