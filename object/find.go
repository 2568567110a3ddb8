package object

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
)

// Find returns a shadow of the named object. It looks here first, and then asks
// the executables that this one has links with. The form counter@alpha names
// the executable too, and an executable's own name finds its procedures.
//
// The error is [ErrUnknownReceiver], or [ErrUnreachable] if an executable that
// might have the object could not be asked.
func (e *Executable) Find(ctx context.Context, name string) (*Shadow, error) {
	if err := e.accepting(ctx); err != nil {
		return nil, err
	}
	r, err := e.locate(ctx, name)
	if err != nil {
		return nil, err
	}
	return e.shadowByName(name, r), nil
}

func (e *Executable) shadowByName(name string, known *route) *Shadow {
	s := &Shadow{exe: e, name: name, find: func(ctx context.Context) (*route, error) { return e.locate(ctx, name) }}
	s.route.Store(known)
	return s
}

func (e *Executable) locate(ctx context.Context, name string) (*route, error) {
	if o := e.lookup(name); o != nil {
		return &route{object: o}, nil
	}
	if _, host, _ := strings.Cut(name, "@"); strings.EqualFold(host, e.name) {
		return nil, e.unknownReceiver(name)
	}
	handOver(ctx)
	ctx, cancel := e.bounded(ctx)
	defer cancel()
	return e.askPeers(ctx, name)
}

// askPeers asks all linked executables at once, and takes the first that has
// the name.
func (e *Executable) askPeers(ctx context.Context, name string) (*route, error) {
	e.mu.Lock()
	connections := slices.Collect(maps.Keys(e.connections))
	e.mu.Unlock()
	var sources []func(context.Context) (*link, error)
	for _, c := range connections {
		sources = append(sources, c.peer)
	}
	for _, l := range e.currentLinks() {
		if !l.dialled && l.peerName() != "" {
			sources = append(sources, func(context.Context) (*link, error) { return l, nil })
		}
	}

	type finding struct {
		route *route
		err   error
	}
	findings := make(chan finding, len(sources))
	ctx, cancel := context.WithCancel(ctx)
	var asking sync.WaitGroup
	defer asking.Wait()
	defer cancel()
	for _, source := range sources {
		asking.Go(func() {
			var f finding
			var l *link
			if l, f.err = source(ctx); l != nil {
				f.route, f.err = l.locate(ctx, name)
			}
			findings <- f
		})
	}
	var doubt error
	for range sources {
		if f := <-findings; f.route != nil {
			return f.route, nil
		} else if f.err != nil {
			doubt = f.err
		}
	}
	if doubt != nil {
		return nil, doubt
	}
	return nil, ErrUnknownReceiver.errorf("unknown receiver %s: no object of that name in %s or any executable linked with it", clip(name, 80), e.name)
}

// locate asks the peer on l for a name. It returns nils if the peer has none.
func (l *link) locate(ctx context.Context, name string) (*route, error) {
	if _, host, qualified := strings.Cut(name, "@"); qualified && !strings.EqualFold(host, l.peerName()) {
		return nil, nil
	}
	r := l.route(name)
	// The search is the executable's own, whichever object started it.
	ctx = context.WithValue(ctx, jobKey{}, jobOf(l.exe.procedures.Context()))
	if _, err := findObject.Call(ctx, l.bound(residentName), findArgs{name}); errors.Is(err, ErrSorry) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return r, nil
}
