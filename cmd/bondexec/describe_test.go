package main

import (
	"context"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
)

type (
	door struct {
		State string `kqml:"state,readonly"`
	}
	unlocking struct {
		Key   string `kqml:",required"`
		Turns []int
	}
)

var (
	entering = object.NewSubprotocol("entering", object.States("state", "locked", "shut", "open"))
	doorKind = is.Must(object.NewKind("door",
		object.HandleFunc(object.Achieve[unlocking, bool](entering, "unlock", object.Leads("locked", "shut")), func(_ context.Context, u unlocking) (bool, error) {
			if u.Key != "brass one" {
				return false, object.ErrDenied.Errorf("that is not the key")
			}
			return true, nil
		}),
		object.HandleNotice(object.Tell[struct{}](entering, "push", object.Leads("shut", "open")), func(*door, context.Context, struct{}) error { return nil })))
)

func hostDoor() *bond.Server {
	s := is.Must(bond.Start(bond.Config{Config: object.Config{Listen: []string{"tcp://127.0.0.1:0"}}}))
	is.Must(s.Add("door", doorKind, &door{}))
	return s
}

// serveDoor is "door". It hosts an object with states at $door.
func serveDoor(ts *testscript.TestScript, _ bool, _ []string) {
	s := hostDoor()
	ts.Defer(func() { _ = s.Close() })
	ts.Setenv("door", s.URLs()[0])
}

func TestTheShellCompletesFromDescriptions(t *testing.T) {
	server, exe := hostDoor(), is.Must(object.Start(object.Config{}))
	defer server.Close()
	defer exe.Close()
	cl := &client{connection: is.Must(exe.Connect(t.Context(), server.URLs()[0]))}
	for typed, want := range map[string]string{ // the object in use, and a line with its cursor
		">de|":                        "describe |",
		">ask D|":                     "ask door |",
		">ask door |":                 "ask door get push set unlock |",
		">ask door (u| :key é)":       "ask door (unlock | :key é)",
		">ask door unlock |":          "ask door unlock :key :turns |",
		">ask door unlock :key |":     "ask door unlock :key |",
		">ask door UNLOCK :key ééé |": "ask door UNLOCK :key ééé :turns |",
		">describe door e|":           "describe door entering |",
		">ask nobody |":               "ask nobody |",
		"door>watch st|":              "watch state |",
		"door>ask p|":                 "ask push |",
		"door>use |":                  "use door resident |",
	} {
		using, line, _ := strings.Cut(typed, ">")
		before, after, _ := strings.Cut(line, "|")
		head, words, tail := (&shell{client: cl, object: using}).complete(t.Context(), before+after, len([]rune(before)))
		is.Equal(t, head+strings.Join(words, "")+"|"+tail, want)
	}
}
