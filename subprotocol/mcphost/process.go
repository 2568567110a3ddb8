package mcphost

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bondkqml/bond/internal/base/child"
	"github.com/bondkqml/bond/internal/core/monitor"
	"github.com/bondkqml/bond/subprotocol/internal/mcplines"
)

// This file runs a server as a child process.

// inherited are the variables that any program needs. The others may hold this program's secrets.
var inherited = []string{
	"PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "LANG", "LC_ALL", "TZ", "TMPDIR",
	"SYSTEMROOT", "SYSTEMDRIVE", "COMSPEC", "PATHEXT", "TEMP", "APPDATA", "LOCALAPPDATA", "USERPROFILE",
}

// exitGrace is how long a server has to exit once its input has ended.
const exitGrace = 200 * time.Millisecond

func (c Config) command() *exec.Cmd {
	cmd := exec.Command(c.Command[0], c.Command[1:]...)
	cmd.Dir = c.Dir
	cmd.Env = []string{}
	for _, variable := range slices.Concat(inherited, c.Env) {
		if strings.Contains(variable, "=") {
			cmd.Env = append(cmd.Env, variable)
		} else if value, isSet := os.LookupEnv(variable); isSet {
			cmd.Env = append(cmd.Env, variable+"="+value)
		}
	}
	return cmd
}

// start is [server.open] for a command.
func (s *server) start(fail func(error)) (_ mcp.Transport, stop func() error, err error) {
	// These are pipes of our own, because those of a Cmd would be closed under their reader.
	stdin, in, inErr := os.Pipe()
	out, stdout, outErr := os.Pipe()
	complaints, stderr, complaintsErr := os.Pipe()
	defer closeAll(stdin, stdout, stderr)
	var process *child.Process
	if err = errors.Join(inErr, outErr, complaintsErr); err == nil {
		cmd := s.config.command()
		cmd.Stdin = stdin
		cmd.Stdout = stdout
		cmd.Stderr = stderr
		process, err = child.Start(cmd)
	}
	if err != nil {
		closeAll(in, out, complaints)
		return nil, nil, err
	}
	s.exe.Go(func(context.Context) { s.logLines(complaints) })
	s.exe.Go(func(context.Context) {
		<-process.Exited()
		fail(exitOf(process))
	})

	stop = sync.OnceValue(func() (exit error) {
		defer closeAll(out, complaints)
		defer process.Stop()
		closeAll(in)
		select {
		case <-process.Exited():
			if code, _ := process.Exit(); code != 0 {
				return exitOf(process)
			}
		case <-time.After(exitGrace):
		}
		return nil
	})
	lines := mcplines.NewReader(out, maxMessage)
	lines.OnStray = s.logLine
	return &mcp.IOTransport{Reader: lines, Writer: in, MaxLineLength: maxMessage}, stop, nil
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close() // It may be nil, or closed already.
	}
}

func exitOf(p *child.Process) error {
	code, signal := p.Exit()
	if signal != "" {
		return fmt.Errorf("the signal %s has ended it", signal)
	}
	return fmt.Errorf("it has exited with %d", code)
}

// logLines takes a very long line for several.
func (s *server) logLines(r io.Reader) {
	lines := bufio.NewReader(r)
	for {
		line, _, err := lines.ReadLine()
		if err != nil {
			return
		}
		s.logLine(string(line))
	}
}

func (s *server) logLine(line string) {
	s.exe.Logger().Info("an MCP server says", "object", s.config.Name, "text", monitor.ShownText(line))
}
