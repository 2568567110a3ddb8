package roles

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/roleview"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const maxTroubles = 1000

// An address says where a node is to be found.
type address struct {
	Node     kqml.Symbol `kqml:",required"`
	Receiver kqml.Symbol `kqml:",omitempty"` // if it is not roles@NODE, as for an agent
	URLs     []string    `kqml:"urls,omitempty"`
}

func fold[S ~string](name S) string { return strings.ToLower(string(name)) }

// receiver returns the name to send to, and its two halves.
func (a address) receiver() (whole, local, host string) {
	whole = cmp.Or(string(a.Receiver), roleview.NodeObject+"@"+string(a.Node))
	local, host, _ = strings.Cut(whole, "@")
	return whole, local, fold(host)
}

// A way is how a message reaches a node now. The zero way leads nowhere.
type way struct {
	shadow *object.Shadow
	link   *object.Link  // nil within the executable
	path   []kqml.Symbol // in place of those, the nodes from this one to that
}

// wayBack returns the way to the sender of what a handler is handling.
// It never has to be looked for.
func wayBack(ctx context.Context) way {
	caller, link := object.Caller(ctx), object.LinkOf(ctx)
	name := caller.Name()
	if link == nil {
		return way{shadow: cmp.Or(object.Self(ctx).Executable().Local(name), caller)}
	}
	if peer := link.Peer(); peer != "" && name != peer && !strings.Contains(name, "@") {
		name += "@" + peer // it was sent before this executable's greeting had arrived
	}
	return way{shadow: link.Shadow(name), link: link}
}

// sender returns the node that a way back leads to.
func (w way) sender(here string) string {
	if w.path != nil {
		return fold(w.path[len(w.path)-1])
	}
	name, host, _ := strings.Cut(fold(w.shadow.Name()), "@")
	if name == roleview.NodeObject {
		return cmp.Or(host, here)
	}
	return name
}

// wayTo returns the zero way while there is no link, and sees to getting one.
func (n *Node) wayTo(a address) way {
	receiver, local, host := a.receiver()
	if host == n.name || host == "" {
		return way{shadow: n.exe.Local(local)}
	}
	link := n.exe.Peer(host)
	if link == nil && len(a.URLs) == 0 {
		link = n.relay
	}
	if link != nil {
		return way{shadow: link.Shadow(receiver), link: link}
	}
	if !n.dialling[host] {
		n.dialling[host] = true
		n.exe.Go(func(context.Context) { n.dial(host, a.URLs) })
	}
	return way{}
}

func (n *Node) dial(host string, urls []string) {
	ctx, cancel := context.WithTimeout(n.ctx, n.pace.timeout())
	defer cancel()
	err := fmt.Errorf("%s listens nowhere, and has no link to %s", host, n.name)
	for _, url := range urls {
		var link *object.Link
		if link, err = n.exe.Dial(ctx, url); err != nil {
			continue
		} else if fold(link.Peer()) == host {
			break
		}
		err = fmt.Errorf("%s answers at %s, not %s", link.Peer(), url, host)
		link.Close()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if delete(n.dialling, host); err != nil {
		n.noteTrouble(host, err)
		return
	}
	for _, t := range n.seats {
		if _, _, at := t.address.receiver(); at == host && !t.channel.sent {
			t.alarm.in(0)
		}
	}
}

// A trouble is why an executable could not be reached, or refused a message.
type trouble struct {
	err error
	at  time.Time
}

func (n *Node) noteTrouble(host string, err error) {
	if len(n.troubles) >= maxTroubles {
		clear(n.troubles)
	}
	n.troubles[host] = trouble{err, time.Now()}
}

// explain returns what to add to the error about a host that does not answer.
func (n *Node) explain(host string) string {
	if t, ok := n.troubles[host]; ok && time.Since(t.at) <= n.pace.timeout() {
		return ": " + t.err.Error()
	}
	return ""
}

func reversed(path []kqml.Symbol) []kqml.Symbol {
	path = slices.Clone(path)
	slices.Reverse(path)
	return path
}
