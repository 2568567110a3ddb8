package roles

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/access"
	"github.com/bondkqml/bond/internal/events/rule"
	"github.com/bondkqml/bond/internal/monitorwire/roleview"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const (
	maxNodes       = 100_000
	maxServerBytes = 256 << 20
	maxName        = 200
	maxURLs        = 16
	maxURL         = 1000

	// A node that has gone is remembered for this long, so that its late messages are ignored.
	tombstoneLife = time.Minute
)

// ServerConfig describes a location server.
type ServerConfig struct {
	// Fleet names the nodes without which no zone is exact, until they are placed or
	// forgotten.
	Fleet []string

	// Dir, if not empty, is where the server keeps a folder named locations, with the
	// names of the nodes that it has placed. After a restart it awaits those as it
	// does a Fleet.
	//
	// A server keeps the locations themselves in memory, and must know after a restart
	// when it has them all again. So without a Dir, only the Fleet gets exact zones.
	Dir string
}

// HostLocations makes exe a location server, until it closes: see [Server].
func HostLocations(exe *object.Executable, config ServerConfig) error {
	kind, err := serverKind()
	if err != nil {
		return err
	}
	s := newServer(exe, config.Fleet)
	if config.Dir != "" {
		if err := s.openStore(config.Dir); err != nil {
			return fmt.Errorf("location server: %w", err)
		}
	}
	_, err = exe.Add(roleview.ServerObject, kind, s)
	return err
}

func newServer(exe *object.Executable, fleet []string) *server {
	s := &server{
		exe:        exe,
		epoch:      time.Now().UnixMicro(),
		fleet:      map[string]bool{},
		remembered: map[string]bool{},
		awaited:    map[string]bool{},
		nodes:      map[string]*placement{},
		tombstones: map[string]tombstone{},
		watches:    map[string]*serverWatch{},
		zones:      map[string]parsedZone{},
	}
	s.number = s.epoch
	s.index = newWatchIndex(s.nodes)
	for _, name := range fleet {
		s.fleet[fold.Case(name)] = true
		s.awaited[fold.Case(name)] = true
		s.knowsEarlierNodes = true
	}
	return s
}

var serverKind = sync.OnceValues(func() (*object.Kind, error) {
	return object.NewKind("location-server",
		object.Unlisted(),
		object.HandleNotice(tellPlace, (*server).onPlace),
		object.HandleNotice(tellWatch, (*server).onWatch),
		object.HandleNotice(tellUnwatch, (*server).onUnwatch),
		object.Handle(askForget, (*server).forget),
		object.Handle(roleview.AskServer, (*server).overview),
		// Failures are not answered.
		object.Default(func(_ *server, _ context.Context, r *object.Request) error {
			return fault.Errorf(object.ErrUnknownOperation, "a location server does not understand %.80s", r.Content())
		}))
})

// A server is an object, so each of its handlers is one atomic step.
type server struct {
	exe   *object.Executable
	epoch int64

	db                *store.Store    // This is nil without a Dir.
	remembered        map[string]bool // These are the nodes in the store.
	fleet             map[string]bool
	knowsEarlierNodes bool // It has a fleet, or a store that an earlier run has kept.
	awaited           map[string]bool
	restarted         bool // Some node has known another run of the server.

	nodes      map[string]*placement
	bytes      int
	tombstones map[string]tombstone

	watches map[string]*serverWatch
	index   *watchIndex
	swept   time.Time             // This is when expired watches were last looked for.
	zones   map[string]parsedZone // These are the zones that have been parsed, by their text.
	number  int64                 // This is the number of the latest members message.
}

type placement struct {
	record
	place *rule.Place
	run   int64
}

func (r record) size() int { return len(r.Locations.String()) + len(strings.Join(r.URLs, "")) }

type tombstone struct {
	version, run int64
	created      time.Time
}

// partial reports whether there may be nodes that the server does not know of.
func (s *server) partial() bool { return len(s.awaited) > 0 || s.restarted && !s.knowsEarlierNodes }

func (s *server) onPlace(ctx context.Context, m placing) error {
	from := routeBackTo(ctx, m.Node)
	r, err := s.place(ctx, from, m)
	if err == nil {
		_ = tellPlaced.notice.TrySend(ctx, from.shadow, r)
	}
	return err
}

// routeBackTo is like routeBack, but calls an agent by its node's name, since it may have no other.
func routeBackTo(ctx context.Context, node kqml.Symbol) route {
	from := routeBack(ctx)
	if from.link != nil && from.link.Peer() == "" {
		from.shadow = inside.ShadowOn(from.link, fold.Case(node))
	}
	return from
}

// place stores a record, unless the server has a later one.
func (s *server) place(ctx context.Context, from route, m placing) (receipt, error) {
	name := fold.Case(m.Node)
	if err := s.admit(ctx, from, &m.record); err != nil {
		return receipt{}, err
	}
	wasPartial := s.partial()
	s.restarted = s.restarted || m.Epoch != 0 && m.Epoch != s.epoch
	old := s.nodes[name]
	version := s.receipt(name).Placed
	m.Version = cmp.Or(m.Version, version+1)
	if m.Version > version || m.Version == version && old == nil {
		tooManyNodes := old == nil && len(s.nodes) >= maxNodes
		if tooManyNodes || s.bytes+m.size() > maxServerBytes {
			return receipt{}, fault.Errorf(object.ErrLimit, "the location server is full: the limit is %d nodes, and %d bytes", maxNodes, maxServerBytes)
		}
		if err := s.remember(name, !m.Gone); err != nil {
			return receipt{}, err
		}
		s.store(ctx, name, m)
	}
	if s.partial() != wasPartial {
		s.refresh(ctx)
	}
	return s.receipt(name), nil
}

func (s *server) receipt(name string) receipt {
	if p := s.nodes[name]; p != nil {
		return receipt{Placed: p.Version, Run: p.run, Epoch: s.epoch}
	}
	gone := s.tombstones[name]
	return receipt{Placed: gone.version, Run: gone.run, Epoch: s.epoch}
}

// admit checks a record, and completes it for an agent.
func (s *server) admit(ctx context.Context, from route, r *record) error {
	name := fold.Case(r.Node)
	switch who := object.PrincipalOf(ctx); {
	case !isNodeName(name):
		return fault.Errorf(object.ErrBadArgument, "%.80q cannot name a node: use a word without an @", name)
	case who != nil && !who.MayName(name):
		access.Report(object.Self(ctx).Executable().Logger(), who, access.Denial{Name: name})
		return fault.Errorf(object.ErrDenied, "%s may not take the name %s", who.Name(), name)
	case !isByAClock(r.Version):
		return fault.Errorf(object.ErrBadArgument, "the version of %s is %d, but must be a time in microseconds since 1970", name, r.Version)
	case r.isTooLarge():
		return fault.Errorf(object.ErrLimit, "the record of %s is too large: the limits are %d bytes of locations and %d URLs", name, maxLocationBytes, maxURLs)
	}
	if err := checkLocations(r.Locations); err != nil {
		return err
	}
	r.Node = kqml.Symbol(name)
	r.Receiver = ""
	switch sender := from.shadow.Name(); {
	case from.link != nil && from.link.Peer() == "":
		r.Receiver = kqml.Symbol(name + "@" + s.exe.Name())
		return fault.From(from.link.Register(name))
	case from.link == nil && (name != fold.Case(s.exe.Name()) || sender != roleview.NodeObject):
		r.Receiver = kqml.Symbol(sender + "@" + s.exe.Name())
	case from.link != nil && fold.Case(sender) != roleview.NodeObject+"@"+name:
		r.Receiver = kqml.Symbol(sender)
	}
	return nil
}

func isNodeName(name string) bool {
	if name == "" || len(name) > maxName {
		return false
	}
	return !strings.Contains(name, "@") && kqml.Word(name).Kind() == kqml.KindWord
}

func (r record) isTooLarge() bool {
	if len(r.Locations.String()) > maxLocationBytes || len(r.URLs) > maxURLs {
		return true
	}
	return r.size() > maxLocationBytes+maxURLs*maxURL
}

func checkLocations(v kqml.Value) error {
	n := 0
	sound := v.IsZero() || v.Kind() == kqml.KindList
	for item := range v.Items() {
		sound = sound && (n%2 == 1 || strings.HasPrefix(item.String(), ":"))
		n++
	}
	if !sound || n%2 == 1 {
		return fault.Errorf(object.ErrBadArgument, "locations are (:dimension location ...), not %.80s", v)
	}
	return nil
}

func (s *server) store(ctx context.Context, name string, r placing) {
	old := s.nodes[name]
	if old != nil {
		s.bytes -= old.size()
	}
	delete(s.awaited, name)
	if r.Gone {
		delete(s.nodes, name)
		maps.DeleteFunc(s.tombstones, func(_ string, g tombstone) bool { return time.Since(g.created) > tombstoneLife })
		if len(s.tombstones) < maxNodes {
			s.tombstones[name] = tombstone{version: r.Version, run: r.Run, created: time.Now()}
		}
	} else {
		r.Locations = r.Locations.Clone()
		s.nodes[name] = &placement{record: r.record, place: r.place(), run: r.Run}
		s.bytes += r.size()
		delete(s.tombstones, name)
	}
	s.follow(ctx, name, old)
}

func (s *server) forget(ctx context.Context, m forgetting) (kqml.Symbol, error) {
	name := fold.Case(m.Node)
	wasPartial := s.partial()
	if s.nodes[name] == nil && !s.awaited[name] {
		return "", fault.Errorf(object.ErrSorry, "the location server knows of no node %.80s", name)
	}
	if err := s.remember(name, false); err != nil {
		return "", err
	}
	gone := placing{record: record{Version: s.receipt(name).Placed, Gone: true}}
	s.store(ctx, name, gone)
	if s.partial() != wasPartial {
		s.refresh(ctx)
	}
	return "ok", nil
}

func (s *server) overview(context.Context, struct{}) (view roleview.Server, _ error) {
	for _, name := range slices.Sorted(maps.Keys(s.nodes)) {
		if p := s.nodes[name]; p.Receiver == "" {
			view.Nodes = append(view.Nodes, roleview.Address{Node: name, URLs: p.URLs})
		}
	}
	return view, nil
}
