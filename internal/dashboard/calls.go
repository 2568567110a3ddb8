package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/agventview"
	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/fleet"
	"github.com/bondkqml/bond/internal/observe"
	"github.com/bondkqml/bond/internal/roleview"
	"github.com/bondkqml/bond/internal/trace"
	"github.com/bondkqml/bond/kqml"
)

const (
	framePeriod = 250 * time.Millisecond
	// A page gets a burst of trace entries whole, and after it as many as it can keep up with.
	traceBurst = 20_000
	traceRate  = 3000
	maxLetters = 300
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
	if d.ReadOnly && (c.Op == "set" || c.Op == "send" || c.Op == "forget") {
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
	case "roles":
		return yield(d.roleNodes())
	case "objects":
		return result(d.fleet.Objects(ctx, c.Executable, c.Query))
	case "inspect":
		return result(d.fleet.Inspect(ctx, c.Executable, c.Object))
	case "describe":
		return result(d.fleet.Describe(ctx, c.Executable, c.Object))
	case "fill":
		return result(c.Form.message(c.Object))
	case "trace":
		return d.streamTrace(ctx, c.Text, yield)
	case "pretty":
		m, err := kqml.ParseMessage(c.Text)
		return result(m.Pretty(), err)
	case "forget":
		return d.fleet.Forget(c.Executable)
	case "set":
		value, err := kqml.Parse(c.Text)
		if err != nil {
			return fmt.Errorf("%w (text goes in double quotes)", err)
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
			time.Sleep(framePeriod) // lets the other executables' news gather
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
			dispatchers = append(dispatchers, dispatcher{e.Dispatcher, e.Name, e.State == fleet.Up})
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

// A row is a trace entry with what the page would need a KQML reader to find.
type row struct {
	trace.Entry
	Verb    string `json:"verb,omitempty"`
	Content string `json:"content,omitempty"` // its beginning
	Asks    bool   `json:"asks,omitempty"`
}

func rowsOf(entries []trace.Entry) []row {
	rows := make([]row, len(entries))
	for i, e := range entries {
		label, content := e.Message.Get(kqml.ReplyWith), cmp.Or(e.Message.Content(), e.Message.Get(kqml.Comment), e.Message.Get(kqml.Name))
		rows[i] = row{e, e.Message.Verb(), fmt.Sprintf("%.120s", content.String()), !label.IsZero() && !label.Is("nil")}
	}
	return rows
}

func (d *dashboard) streamTrace(ctx context.Context, text string, yield func(any) error) (err error) {
	var pattern kqml.Value
	if strings.TrimSpace(text) != "" {
		if pattern, err = kqml.Parse(text); err != nil {
			return err
		}
	}
	room, since := traceBurst, time.Now()
	return d.fleet.Trace(ctx, pattern, func(news fleet.TraceNews) error {
		room, since = min(traceBurst, room+int(time.Since(since).Seconds()*traceRate)), time.Now()
		shown := min(room, len(news.Entries))
		room -= shown
		return yield(struct {
			Entries []row    `json:"entries"`
			Lost    int64    `json:"lost"`
			Tracing []string `json:"tracing"`
		}{rowsOf(news.Entries[:shown]), news.Lost + int64(len(news.Entries)-shown), news.Tracing})
	})
}

func (d *dashboard) send(ctx context.Context, c call, yield func(any) error) error {
	m, err := kqml.ParseMessage(c.Text)
	if err != nil {
		return err
	}
	sent := time.Now()
	return d.fleet.Send(ctx, c.Executable, m, func(reply kqml.Message) {
		_ = yield(struct { // a failure ends ctx
			Verb   string        `json:"verb"`
			Pretty string        `json:"pretty"`
			Took   time.Duration `json:"took_ns"`
		}{reply.Verb(), reply.Pretty(), time.Since(sent)})
	})
}
