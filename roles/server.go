package roles

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/roleview"
	"github.com/bondkqml/bond/internal/rule"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const (
	maxNodes       = 100_000
	maxServerBytes = 256 << 20
	maxName        = 200
	maxURLs        = 16
	maxURL         = 1000

	graveTime = time.Minute // a node that has gone is remembered for its late messages
)

// ServerConfig describes a location server.
type ServerConfig struct {
	// Fleet names the nodes without which no zone is exact, until they are placed or
	// forgotten. A server keeps locations in memory, so only with a Fleet can it know,
	// after a restart, when it has them all again.
	Fleet []string
}

// HostLocations makes exe a location server, until it closes: see [Server].
func HostLocations(exe *object.Executable, config ServerConfig) error {
	kind, err := serverKind()
	if err != nil {
		return err
	}
	s := &server{
		exe: exe, epoch: time.Now().UnixMicro(), hasFleet: len(config.Fleet) > 0,
		awaited: map[string]bool{}, nodes: map[string]*placement{}, graves: map[string]grave{},
		watches: map[string]*serverWatch{}, zones: map[string]Zone{},
	}
	s.number = s.epoch
	for _, name := range config.Fleet {
		s.awaited[fold(name)] = true
	}
	_, err = exe.Add(roleview.ServerObject, kind, s)
	return err
}

var serverKind = sync.OnceValues(func() (*object.Kind, error) {
	return object.NewKind("location-server",
		object.Unlisted(),
		object.HandleNotice(tellPlace, (*server).onPlace),
		object.HandleNotice(tellWatch, (*server).onWatch),
		object.HandleNotice(tellUnwatch, (*server).onUnwatch),
		object.Handle(askForget, (*server).forget),
		object.Handle(roleview.AskServer, (*server).overview),
		object.Default(func(_ *server, _ context.Context, r *object.Request) error { // failures are not answered
			return object.ErrUnknownOperation.Errorf("a location server does not understand %.80s", r.Content())
		}))
})

// A server is an object, so each of its handlers is one atomic step.
type server struct {
	exe   *object.Executable
	epoch int64

	hasFleet  bool
	awaited   map[string]bool
	restarted bool // a node has known another run

	nodes  map[string]*placement
	bytes  int
	graves map[string]grave

	watches map[string]*serverWatch
	zones   map[string]Zone // parsed
	number  int64           // of the latest members
}

type placement struct {
	record
	place *rule.Place
	run   int64
}

func (r record) size() int { return len(r.Locations.String()) + len(strings.Join(r.URLs, "")) }

type grave struct {
	version, run int64
	dug          time.Time
}

func (s *server) partial() bool { return len(s.awaited) > 0 || s.restarted && !s.hasFleet }

func (s *server) onPlace(ctx context.Context, m placing) error {
	from := wayBackTo(ctx, m.Node)
	r, err := s.place(ctx, from, m)
	if err == nil {
		_ = tellPlaced.notice.TrySend(ctx, from.shadow, r)
	}
	return err
}

// wayBackTo is wayBack that calls an agent by its node's name, since it may have no other.
func wayBackTo(ctx context.Context, node kqml.Symbol) way {
	from := wayBack(ctx)
	if from.link != nil && from.link.Peer() == "" {
		from.shadow = from.link.Shadow(fold(node))
	}
	return from
}

// place stores a record, unless the server has a later one.
func (s *server) place(ctx context.Context, from way, m placing) (receipt, error) {
	name := fold(m.Node)
	if err := s.admit(ctx, from, &m.record); err != nil {
		return receipt{}, err
	}
	wasPartial := s.partial()
	s.restarted = s.restarted || m.Epoch != 0 && m.Epoch != s.epoch
	old, version := s.nodes[name], s.receipt(name).Placed
	if m.Version = cmp.Or(m.Version, version+1); m.Version > version || m.Version == version && old == nil {
		if s.bytes+m.size() > maxServerBytes || old == nil && len(s.nodes) >= maxNodes {
			return receipt{}, object.ErrLimit.Errorf("the location server is full: the limit is %d nodes, and %d bytes", maxNodes, maxServerBytes)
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
		return receipt{p.Version, p.run, s.epoch}
	}
	return receipt{s.graves[name].version, s.graves[name].run, s.epoch}
}

// admit checks a record, and completes it for an agent.
func (s *server) admit(ctx context.Context, from way, r *record) error {
	name := fold(r.Node)
	switch who := object.PrincipalOf(ctx); {
	case name == "" || len(name) > maxName || strings.Contains(name, "@") || kqml.Word(name).Kind() != kqml.KindWord:
		return object.ErrBadArgument.Errorf("%.80q cannot name a node: use a word without an @", name)
	case who != nil && !who.MayName(name):
		return object.ErrDenied.Errorf("%s may not take the name %s", who.Name(), name)
	case !isByAClock(r.Version):
		return object.ErrBadArgument.Errorf("the version of %s is %d, but must be a time in microseconds since 1970", name, r.Version)
	case len(r.Locations.String()) > maxLocationBytes || len(r.URLs) > maxURLs || r.size() > maxLocationBytes+maxURLs*maxURL:
		return object.ErrLimit.Errorf("the record of %s is too large: the limits are %d bytes of locations and %d URLs", name, maxLocationBytes, maxURLs)
	}
	if err := checkLocations(r.Locations); err != nil {
		return err
	}
	r.Node, r.Receiver = kqml.Symbol(name), ""
	switch sender := from.shadow.Name(); {
	case from.link != nil && from.link.Peer() == "":
		r.Receiver = kqml.Symbol(name + "@" + s.exe.Name())
		return from.link.Register(name)
	case from.link == nil && (name != fold(s.exe.Name()) || sender != roleview.NodeObject):
		r.Receiver = kqml.Symbol(sender + "@" + s.exe.Name())
	case from.link != nil && fold(sender) != roleview.NodeObject+"@"+name:
		r.Receiver = kqml.Symbol(sender)
	}
	return nil
}

func checkLocations(v kqml.Value) error {
	n, sound := 0, v.IsZero() || v.Kind() == kqml.KindList
	for item := range v.Items() {
		sound = sound && (n%2 == 1 || strings.HasPrefix(item.String(), ":"))
		n++
	}
	if !sound || n%2 == 1 {
		return object.ErrBadArgument.Errorf("locations are (:dimension location ...), not %.80s", v)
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
		maps.DeleteFunc(s.graves, func(_ string, g grave) bool { return time.Since(g.dug) > graveTime })
		if len(s.graves) < maxNodes {
			s.graves[name] = grave{r.Version, r.Run, time.Now()}
		}
	} else {
		r.Locations = r.Locations.Clone()
		s.nodes[name] = &placement{r.record, r.place(), r.Run}
		s.bytes += r.size()
		delete(s.graves, name)
	}
	s.follow(ctx, name, old)
}

func (s *server) forget(ctx context.Context, m forgetting) (kqml.Symbol, error) {
	name, wasPartial := fold(m.Node), s.partial()
	if s.nodes[name] == nil && !s.awaited[name] {
		return "", object.ErrSorry.Errorf("the location server knows of no node %.80s", name)
	}
	gone := placing{record: record{Version: s.receipt(name).Placed, Gone: true}}
	if s.store(ctx, name, gone); s.partial() != wasPartial {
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
