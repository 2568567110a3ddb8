package fleet

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/object"
)

// This file chooses how an executable is reached.

const (
	// redialPeriod is how often the addresses of an executable that is reached through
	// another are tried again.
	redialPeriod = 30 * time.Second
	// redialTimeout is short, because the executable is not polled meanwhile.
	redialTimeout = 2 * time.Second
)

// A way reaches an executable's objects.
type way struct {
	ctx     context.Context // This ends when the way is given up.
	conn    *object.Connection
	url     string // This is empty if conn is another member's.
	address string // This is the @name to add to its objects' names, if that is known.
}

func (w way) shadow(name string) *object.Shadow { return w.conn.Shadow(name + w.address) }

// resident is that of whatever executable the way leads to, which may be a new one.
func (w way) resident() *object.Shadow {
	if w.url == "" {
		return w.shadow(observe.Resident)
	}
	return w.conn.Shadow(observe.Resident)
}

func (w *way) close() {
	if w.url != "" && w.conn != nil {
		w.conn.Close()
	}
}

// routes lists the ways to try in turn. "" stands for going through the
// member that listed it, which serves for an executable that cannot be dialled from here.
func (m *member) routes() []string {
	switch {
	case m.given != "":
		return append([]string{m.given}, m.listed...)
	case m.listedBy != nil || len(m.listed) == 0:
		return append(slices.Clone(m.listed), "")
	}
	return m.listed
}

var errNoWay = errors.New("it has no address, and no executable that is up lists it")

// choose keeps w while it works, and otherwise makes it the next way to try.
func (m *member) choose(w *way, failures int) (err error) {
	m.fleet.mu.Lock()
	defer m.fleet.mu.Unlock()
	if m.view.State == Up {
		return nil
	}
	w.close()
	routes := m.routes()
	*w = way{url: routes[failures%len(routes)]}
	if m.given == "" || w.url != m.given {
		w.address = "@" + m.view.Name
	}
	switch {
	case w.url != "":
		w.conn, err = inside.Maintain(m.fleet.exe, w.url, nil)
	case m.listedBy != nil && m.listedBy.way.conn != nil:
		w.conn = m.listedBy.way.conn
	default:
		err = errNoWay
	}
	return err
}

// preferDialling replaces a way through another executable, if this one can be dialled.
func (m *member) preferDialling(w *way) {
	m.fleet.mu.Lock()
	name := m.view.Name
	listed := m.listed
	cameBack := m.view.State == Down
	m.fleet.mu.Unlock()
	due := cameBack || !slices.Equal(listed, m.dialled) || time.Since(m.dialledAt) >= redialPeriod
	if w.url != "" || !due {
		return
	}
	m.dialled = listed
	m.dialledAt = time.Now()
	for _, url := range listed {
		conn, err := inside.Maintain(m.fleet.exe, url, nil)
		if err != nil {
			continue
		}
		direct := way{conn: conn, url: url, address: "@" + name}
		if m.answersAs(direct, name) {
			*w = direct
			return
		}
		direct.close()
	}
}

func (m *member) answersAs(w way, name string) bool {
	ctx, cancel := context.WithTimeout(m.ctx, redialTimeout)
	defer cancel()
	status, err := object.AskStatus.Call(ctx, w.resident(), struct{}{})
	return err == nil && strings.EqualFold(string(status.Name), name)
}

// leadsToAnyMember reports whether a URL is that of a whole cluster.
func leadsToAnyMember(url string) bool {
	address, err := transport.Parse(url)
	return err == nil && address.IsNATS()
}
