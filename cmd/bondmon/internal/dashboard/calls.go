package dashboard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bondkqml/bond/cmd/bondmon/internal/fleet"
	"github.com/bondkqml/bond/cmd/bondmon/internal/trace"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/monitorwire/agventview"
	"github.com/bondkqml/bond/internal/monitorwire/roleview"
	"github.com/bondkqml/bond/kqml"
)

const (
	framePeriod = 250 * time.Millisecond
	maxLetters  = 300
)

var errReadOnly = errors.New("bondmon was started with --read-only")

// perform does one call of the page. yield blocks while the page is behind.
func (d *dashboard) perform(ctx context.Context, c call, yield func(any) error) error {
	result := func(v any, err error) error {
		if err != nil {
			return err
		}
		return yield(v)
	}
	isChange := c.Op == "set" || c.Op == "send" || c.Op == "forget"
	if d.ReadOnly && isChange {
		return errReadOnly
	}
	switch c.Op {
	case "fleet":
		return d.streamFleet(ctx, yield)
	case "history":
		return yield(d.history(c.Executable))
	case "letters":
		return yield(d.letters())
	case "dispatchers":
		return yield(d.dispatchers())
	case "agvents":
		return yield(d.agventServers())
	case "views":
		return yield(d.liveViews())
	case "operations":
		return yield(d.operations())
	case "roles":
		return yield(d.roleNodes())
	case "objects":
		return result(d.fleet.Objects(ctx, c.Executable, c.Query))
	case "family":
		return result(d.fleet.Family(ctx, c.Family))
	case "pending":
		return result(d.fleet.Pending(ctx, c.Executable, c.Object))
	case "inspect":
		return result(d.inspect(ctx, c))
	case "describe":
		return result(d.fleet.Describe(ctx, c.Executable, c.Object))
	case "fill":
		return result(c.Form.message(c.Object))
	case "trace":
		return d.streamTrace(ctx, c.Text, yield)
	case "pattern":
		return result(patternNote(c.Text))
	case "waterfall":
		return yield(trace.Arrange(c.Steps))
	case "pretty":
		m, err := kqml.ParseMessage(c.Text)
		return result(m.Pretty(), err)
	case "forget":
		return d.fleet.Forget(c.Executable)
	case "set":
		value, err := kqml.Parse(c.Text)
		if err != nil {
			return err
		}
		return d.fleet.Set(ctx, c.Executable, c.Object, c.Property, value)
	case "send":
		return d.send(ctx, c, yield)
	}
	return fmt.Errorf("there is no operation %q", c.Op)
}

func (d *dashboard) streamFleet(ctx context.Context, yield func(any) error) error {
	for ctx.Err() == nil {
		all, changed := d.fleet.Snapshot()
		if err := yield(struct {
			Executables []fleet.Executable `json:"executables"`
			Waits       []fleet.Wait       `json:"waits"`
			ReadOnly    bool               `json:"read_only"`
		}{all, fleet.Waits(all), d.ReadOnly}); err != nil {
			return err
		}
		select {
		case <-changed:
			time.Sleep(framePeriod) // This gives the other executables' entries time to arrive.
		case <-ctx.Done():
		}
	}
	return nil
}

func (d *dashboard) history(name string) []fleet.Point {
	all, _ := d.fleet.Snapshot()
	if i := slices.IndexFunc(all, func(e fleet.Executable) bool { return e.Name == name }); i >= 0 && all[i].History != nil {
		return all[i].History
	}
	return []fleet.Point{}
}

type letter struct {
	observe.DeadLetter
	Executable string `json:"executable"`
}

// letters returns the latest dead letters of all executables, newest first.
func (d *dashboard) letters() []letter {
	all, _ := d.fleet.Snapshot()
	letters := []letter{}
	for _, e := range all {
		for _, l := range slices.Backward(e.DeadLetters) {
			letters = append(letters, letter{l, e.Name})
		}
	}
	slices.SortStableFunc(letters, func(a, b letter) int { return b.At.Compare(a.At) })
	return letters[:min(len(letters), maxLetters)]
}

type dispatcher struct {
	*dispatch.Overview
	Name string `json:"name"`
	Up   bool   `json:"up"`
}

func (d *dashboard) dispatchers() []dispatcher {
	all, _ := d.fleet.Snapshot()
	dispatchers := []dispatcher{}
	for _, e := range all {
		if e.Dispatcher != nil {
			dispatchers = append(dispatchers, dispatcher{Overview: e.Dispatcher, Name: e.Name, Up: e.State == fleet.Up})
		}
	}
	return dispatchers
}

type agventServer struct {
	*agventview.Overview
	Name string `json:"name"`
}

func (d *dashboard) agventServers() []agventServer {
	all, _ := d.fleet.Snapshot()
	servers := []agventServer{}
	for _, e := range all {
		if e.Agvents != nil && e.State == fleet.Up {
			servers = append(servers, agventServer{e.Agvents, e.Name})
		}
	}
	return servers
}

type liveView struct {
	fleet.View
	Executable string `json:"executable"`
}

func (d *dashboard) liveViews() []liveView {
	all, _ := d.fleet.Snapshot()
	views := []liveView{}
	for _, e := range all {
		for _, v := range e.Views {
			if e.State != fleet.Up {
				v = fleet.View{Name: v.Name, Error: e.Name + " is down"}
			}
			views = append(views, liveView{v, e.Name})
		}
	}
	return views
}

type roleNode struct {
	*roleview.Node
	Name string `json:"name"`
}

// roleNodes leaves out the dead, whose sessions have ended with them.
func (d *dashboard) roleNodes() []roleNode {
	all, _ := d.fleet.Snapshot()
	nodes := []roleNode{}
	for _, e := range all {
		if e.Roles != nil && e.State == fleet.Up {
			nodes = append(nodes, roleNode{e.Roles, e.Name})
		}
	}
	return nodes
}
