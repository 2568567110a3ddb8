//go:build unix

package bond_test

import (
	"bufio"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
)

// A hangUpScene is a client, and the configuration of a server whose object is saved when it stops.
type hangUpScene struct {
	*testing.T
	client *object.Executable
	config string
}

func newHangUpScene(t *testing.T) hangUpScene {
	// The servers must not inherit an ignored SIGHUP, as they would if the tests ran under nohup.
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, syscall.SIGHUP)
	t.Cleanup(func() { signal.Stop(caught) })

	config := filepath.Join(t.TempDir(), "bond.toml")
	is.OK(t, os.WriteFile(config, []byte("listen = [':0']\ndata = 'data'\n[[object]]\nname = 't'\nkind = 'checkpointed'\n"), 0o600))
	client := is.Must(object.Start(object.Config{Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() { client.Close() })
	return hangUpScene{t, client, config}
}

// serve starts the server after a line of shell, and returns its object.
func (s hangUpScene) serve(prelude string) (*exec.Cmd, *object.Shadow) {
	server := exec.Command("sh", "-c", prelude+"\n"+`exec "$0" --config "$1"`, is.Must(os.Executable()), s.config)
	server.Env = append(os.Environ(), asServer+"=1")
	stderr := is.Must(server.StderrPipe())
	is.OK(s, server.Start())
	s.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if url, listening := strings.CutPrefix(lines.Text(), "listening on "); listening {
			return server, is.Must(s.client.Dial(s.Context(), url)).Shadow("t")
		}
	}
	s.Fatal("the server did not start")
	return nil, nil
}

func TestAHangUpSavesAsATerminationDoes(t *testing.T) {
	s := newHangUpScene(t)
	for count := 1; count <= 3; count++ {
		server, tally := s.serve("")
		is.Equal(t, is.Must(bump.Call(t.Context(), tally, struct{}{})), count)
		is.OK(t, server.Process.Signal(syscall.SIGHUP))
		is.OK(t, server.Wait())
	}
}

func TestAHangUpThatWasIgnoredAtTheStartStaysIgnored(t *testing.T) {
	s := newHangUpScene(t)
	server, tally := s.serve("trap '' HUP") // as nohup does
	for count := 1; count <= 100; count++ {
		is.OK(t, server.Process.Signal(syscall.SIGHUP))
		is.Equal(t, is.Must(bump.Call(t.Context(), tally, struct{}{})), count)
	}
	is.OK(t, server.Process.Signal(syscall.SIGTERM))
	is.OK(t, server.Wait())
}
