package core

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/names"
	"github.com/bondkqml/bond/internal/core/storednames"
	"github.com/bondkqml/bond/kqml"
)

// A Directory knows of names and services beyond an executable's own links. Package directory has one.
type Directory interface {
	// Locate returns a shadow, made by [Link.Shadow] or [Finder.Local], of what has the name and meets
	// the constraints. Either may be empty.
	Locate(ctx context.Context, name string, constraints []kqml.Value) (*Shadow, error)

	// SearchesThrough reports whether Locate asks what is behind l.
	SearchesThrough(l *Link) bool

	// NameChanged is told when a listed object or a registered agent comes or goes. It must neither
	// block nor use the executable.
	NameChanged(name string, present bool)

	storednames.Directory
}

// A Finder turns a name into a route. It looks here, then in the directory if there is one, and then
// asks the linked executables.
type Finder struct {
	exe      *Executable
	behindIt atomic.Pointer[Directory]
}

// SetDirectory puts d behind Find, and lets agents name whatever d can locate.
func (f *Finder) SetDirectory(d Directory) {
	f.behindIt.Store(&d)
	f.exe.storage.introduce(nil, d)
}

func (f *Finder) directory() Directory {
	if d := f.behindIt.Load(); d != nil {
		return *d
	}
	return nil
}

func (f *Finder) nameChanged(name string, present bool) {
	if d := f.directory(); d != nil {
		d.NameChanged(name, present)
	}
}

// Find returns a shadow of the named object or agent, or of a provider that meets the constraints.
func (f *Finder) Find(ctx context.Context, name string, constraints []kqml.Value) (*Shadow, error) {
	if err := f.exe.accepting(ctx); err != nil {
		return nil, err
	}
	s := f.shadow(name, nil)
	if len(constraints) > 0 {
		s.name = kqml.List(constraints...).String()
		s.find = func(ctx context.Context) (*route, error) { return f.broker(ctx, name, constraints, s.route.Load()) }
	}
	r, err := s.find(withoutKey(ctx))
	if err != nil {
		return nil, err
	}
	s.route.Store(r)
	return s, nil
}

// Local returns a shadow of the object or registered agent that has the name here, or nil.
func (f *Finder) Local(name string) *Shadow {
	r := f.locateHere(f.exe.names.Pinned(name))
	if r == nil {
		return nil
	}
	r.bare = false
	return f.shadow(name, r)
}

// Lazy returns a shadow that does not look for the name until it is used.
func (f *Finder) Lazy(name string) *Shadow { return f.shadow(name, nil) }

// Invalid returns a shadow whose every use fails with err.
func (f *Finder) Invalid(name string, err error) *Shadow {
	return &Shadow{exe: f.exe, name: name, invalid: err, find: func(context.Context) (*route, error) { return nil, err }}
}

// shadow returns one that looks for the name whenever its route, which may be nil, is no good.
func (f *Finder) shadow(name string, known *route) *Shadow {
	s := &Shadow{exe: f.exe, name: name, byName: true, find: func(ctx context.Context) (*route, error) { return f.locate(ctx, name) }}
	s.route.Store(known)
	return s
}

// peersTimeout bounds the search among linked executables once a directory has found nothing.
const peersTimeout = 2 * time.Second

func (f *Finder) locate(ctx context.Context, name string) (*route, error) {
	r, unknown := f.askDirectory(ctx, name)
	if r != nil || f.isPinnedHere(name) {
		return r, unknown
	}
	handOver(ctx)
	ctx, cancel := f.exe.bounded(ctx)
	defer cancel()
	if f.directory() == nil {
		return f.askPeers(ctx, name)
	}
	ctx, cancel = context.WithTimeout(ctx, peersTimeout)
	defer cancel()
	r, err := f.askPeers(ctx, name)
	peersSayMore := failure.Is(unknown, failure.UnknownReceiver) && !failure.Is(err, failure.UnknownReceiver)
	if r != nil || peersSayMore || failure.Is(err, failure.Denied) {
		return r, err
	}
	return nil, unknown
}

// isPinnedHere reports whether a name ends in this executable's, so that nobody else can have it.
func (f *Finder) isPinnedHere(name string) bool {
	_, host := names.Split(name)
	return host != "" && f.exe.names.IsHere(host)
}

// locateHere returns the route to an object or registered agent here, or nil.
func (f *Finder) locateHere(full string) *route {
	e := f.exe
	name, host := names.Split(full)
	yields := e.names.Yields()
	var r *route
	if o := e.lookup(full); o != nil && !o.isGone() {
		r = &route{object: o}
	} else if l := e.names.Agent(name, host); l != nil {
		r = l.route(name)
	} else {
		return nil
	}
	r.bare = host == ""
	r.yields = yields
	return r
}

// askDirectory looks here and in the directory.
func (f *Finder) askDirectory(ctx context.Context, name string) (*route, error) {
	if r := f.locateHere(name); r != nil {
		return r, nil
	}
	d := f.directory()
	if d == nil || f.isPinnedHere(name) {
		return nil, f.exe.unknownReceiver(name)
	}
	return f.consult(ctx, d, name, nil)
}

func (f *Finder) consult(ctx context.Context, d Directory, name string, constraints []kqml.Value) (*route, error) {
	handOver(ctx)
	ctx, cancel := f.exe.bounded(f.ownBehalf(ctx))
	defer cancel()
	found, err := d.Locate(ctx, name, constraints)
	if err != nil {
		return nil, err
	}
	r, err := found.resolve(ctx, kqml.Message{})
	if err != nil {
		return nil, err
	}
	r = new(*r)
	if len(constraints) > 0 {
		r.provider = found.name
	}
	return r, nil
}

// broker stays with the last provider, if there was one, for as long as that exists.
func (f *Finder) broker(ctx context.Context, name string, constraints []kqml.Value, last *route) (*route, error) {
	d := f.directory()
	if d == nil {
		return nil, failure.Sorry.Errorf("%s has no directory to find a service through", f.exe.name)
	}
	if last != nil {
		if r, _ := f.askDirectory(ctx, last.provider); r != nil {
			r.provider = last.provider
			return r, nil
		}
	}
	return f.consult(ctx, d, name, constraints)
}

// ownBehalf makes a search the executable's own, whichever object started it.
func (f *Finder) ownBehalf(ctx context.Context) context.Context {
	if f.exe.gate != nil {
		ctx = context.WithValue(ctx, behalfKey{}, nil)
	}
	return context.WithValue(ctx, jobKey{}, JobOf(f.exe.procedures.Context()))
}
