package roles_test

import (
	"bufio"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/roles"
)

func TestAgentAsInitiator(t *testing.T) {
	inWorld(t, "server", 1, func(t *testing.T, w *world) {
		w.Play("testdata/initiator.kqml", w.node("b", 0).Executable().URLs()[0])
		is.Equal(t, w.after(time.Second), []string{
			"b made for ann", "b got a", "b got b", "b exits: left",
			"b made for ann", "b exits: silent",
			"b made for ann", "b exits: bad-argument",
		})
	})
}

func TestLocationsOnTheWire(t *testing.T) {
	inWorld(t, "server", 1, func(_ *testing.T, w *world) { w.Play("testdata/locations.kqml", hubURL) })
}

func TestPythonAgentAsParticipant(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil {
		is.Missing(t, "python3")
	}
	hub := is.Must(object.Start(object.Config{Name: "hub", Listen: []string{"tcp://127.0.0.1:0"}}))
	defer hub.Close()
	is.OK(t, roles.HostLocations(hub, roles.ServerConfig{Dir: t.TempDir()}))
	exe := is.Must(object.Start(object.Config{Name: "a"}))
	defer exe.Close()
	url := hub.URLs()[0]
	a := is.Must(roles.Host(exe, roles.Config{Resolver: roles.Server(url), Timeout: time.Minute}))
	is.OK(t, a.Set("position", 0))
	s := is.Must(echo.Start(t.Context(), a, near, "olá"))
	until(t, s, roles.Complete)

	python := exec.CommandContext(t.Context(), "python3", "testdata/participant.py", url[strings.LastIndex(url, ":")+1:])
	printed := bufio.NewReader(is.Must(python.StdoutPipe()))
	is.OK(t, python.Start())
	t.Cleanup(func() { _ = python.Wait() })

	is.Equal(t, until(t, s, roles.Entered).Node, "snake")
	is.Equal(t, until(t, s, roles.Said).Message, "OLÁ")
	is.Failure(t, until(t, is.Must(counting.Start(t.Context(), a, near)), roles.Refused).Err, roles.ErrNoRole)
	is.OK(t, s.Send(t.Context(), "snake", "go away"))
	is.Equal(t, until(t, s, roles.Said).Message, "GO AWAY")
	is.Equal(t, until(t, s, roles.Left).Node, "snake")
	is.Equal(t, is.Must(printed.ReadString('\n')), "exit: left\n")

	is.OK(t, a.Set("position", 499))
	is.Equal(t, until(t, s, roles.Said).Message, "OLÁ")
	s.Close()
	<-s.Done()
	is.Equal(t, is.Must(printed.ReadString('\n')), "exit: ended\n")
}
