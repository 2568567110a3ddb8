package roles

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/monitorwire/roleview"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const maxFailures = 1000

// An address says where a node is to be found.
type address struct {
	Node kqml.Symbol `kqml:",required"`
	// Receiver is set if it is not roles@NODE, as for an agent.
	Receiver kqml.Symbol `kqml:",omitempty"`
	URLs     []string    `kqml:"urls,omitempty"`
}

// receiver returns the name to send to, and its two halves.
func (a address) receiver() (whole, local, host string) {
	whole = cmp.Or(string(a.Receiver), roleview.NodeObject+"@"+string(a.Node))
	local, host, _ = strings.Cut(whole, "@")
	return whole, local, fold.Case(host)
}

// A route is how a message reaches a node now. The zero route leads nowhere.
type route struct {
	shadow *object.Shadow
	link   *core.Link // This is nil within the executable.
	// In an ad hoc network, path has the nodes from this one to that, in place of the other fields.
	path []kqml.Symbol
}

// routeBack returns the route to the sender of what a handler is handling.
// It never has to be looked for.
func routeBack(ctx context.Context) route {
	caller := object.Caller(ctx)
	link := core.LinkOf(ctx)
	name := caller.Name()
	if link == nil {
		return route{shadow: cmp.Or(object.Self(ctx).Executable().Local(name), caller)}
	}
	if peer := link.Peer(); peer != "" && name != peer && !strings.Contains(name, "@") {
		// The message was sent before this executable's greeting had arrived.
		name += "@" + peer
	}
	return route{shadow: inside.ShadowOn(link, name), link: link}
}

// sender returns the node that a route back leads to.
func (w route) sender(here string) string {
	if w.path != nil {
		return fold.Case(w.path[len(w.path)-1])
	}
	name, host, _ := strings.Cut(fold.Case(w.shadow.Name()), "@")
	if name == roleview.NodeObject {
		return cmp.Or(host, here)
	}
	return name
}

// routeTo returns the zero route while there is no link, and sees to getting one.
func (n *Node) routeTo(a address) route {
	receiver, local, host := a.receiver()
	if host == n.name || host == "" {
		return route{shadow: n.exe.Local(local)}
	}
	link := inside.Executable(n.exe).Peer(host)
	if link == nil && len(a.URLs) == 0 {
		link = n.relay
	}
	if link != nil {
		return route{shadow: inside.ShadowOn(link, receiver), link: link}
	}
	if !n.dialling[host] {
		n.dialling[host] = true
		n.exe.Go(func(context.Context) { n.dial(host, a.URLs) })
	}
	return route{}
}

func (n *Node) dial(host string, urls []string) {
	ctx, cancel := context.WithTimeout(n.ctx, n.pace.timeout())
	defer cancel()
	err := fmt.Errorf("%s listens nowhere, and has no link to %s", host, n.name)
	for _, url := range urls {
		if _, err = inside.DialShared(ctx, n.exe, url, host); err == nil {
			break
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.dialling, host)
	if err != nil {
		n.noteFailure(host, err)
		return
	}
	for _, t := range n.zoneMembers {
		if _, _, at := t.address.receiver(); at == host && !t.channel.sent {
			t.alarm.in(0)
		}
	}
}

// A hostFailure is why an executable could not be reached, or refused a message.
type hostFailure struct {
	err error
	at  time.Time
}

func (n *Node) noteFailure(host string, err error) {
	if len(n.failures) >= maxFailures {
		clear(n.failures)
	}
	n.failures[host] = hostFailure{err: err, at: time.Now()}
}

// explain returns what to add to the error about a host that does not answer.
func (n *Node) explain(host string) string {
	if t, ok := n.failures[host]; ok && time.Since(t.at) <= n.pace.timeout() {
		return ": " + t.err.Error()
	}
	return ""
}

func reversed(path []kqml.Symbol) []kqml.Symbol {
	path = slices.Clone(path)
	slices.Reverse(path)
	return path
}
