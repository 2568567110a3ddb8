package object

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/observe"
	"github.com/bondkqml/bond/kqml"
)

// A Directory knows of names and services beyond an executable's own links.
// Package directory has one.
type Directory interface {
	// Locate returns a shadow, made by [Link.Shadow] or [Executable.Local], of
	// what has the name and meets the constraints. Either may be empty.
	Locate(ctx context.Context, name string, constraints []kqml.Value) (*Shadow, error)

	// NameChanged is told when a listed object or a registered agent comes or
	// goes. It must neither block nor use the executable.
	NameChanged(name string, present bool)
}

// SetDirectory puts d behind [Executable.Find], and lets agents name whatever d
// can locate.
func (e *Executable) SetDirectory(d Directory) {
	e.names.mu.Lock()
	defer e.names.mu.Unlock()
	e.names.directory = d
}

func (e *Executable) directory() Directory {
	e.names.mu.RLock()
	defer e.names.mu.RUnlock()
	return e.names.directory
}

// Find returns a shadow of the named object or agent. It looks here, then in
// the [Directory] if there is one, and then asks the executables that this one
// has links with. The form counter@alpha names the executable too, and an
// executable's own name finds its procedures. The error is
// [ErrUnknownReceiver], or [ErrUnreachable] if someone who might know could not
// be asked.
//
// With constraints, as package directory makes them, the name may be empty, and
// a broker chooses among the providers of a service. The error is [ErrSorry] if
// there is none. The shadow stays with its provider for as long as that exists,
// and then has the broker choose again.
func (e *Executable) Find(ctx context.Context, name string, constraints ...kqml.Value) (*Shadow, error) {
	if err := e.accepting(ctx); err != nil {
		return nil, err
	}
	s := e.shadowByName(name, nil)
	if len(constraints) > 0 {
		s.name = kqml.List(constraints...).String()
		s.find = func(ctx context.Context) (*route, error) { return e.broker(ctx, name, constraints, s.route.Load()) }
	}
	r, err := s.find(ctx)
	if err != nil {
		return nil, err
	}
	s.route.Store(r)
	return s, nil
}

func (e *Executable) shadowByName(name string, known *route) *Shadow {
	s := &Shadow{exe: e, name: name, find: func(ctx context.Context) (*route, error) { return e.locate(ctx, name) }}
	s.route.Store(known)
	return s
}

// peersPatience bounds the search among linked executables once a directory has
// found nothing.
const peersPatience = 2 * time.Second

func (e *Executable) locate(ctx context.Context, name string) (*route, error) {
	r, unknown := e.askDirectory(ctx, name)
	if _, host := splitName(name); r != nil || host != "" && e.isHere(host) {
		return r, unknown
	}
	handOver(ctx)
	ctx, cancel := e.bounded(ctx)
	defer cancel()
	if e.directory() == nil {
		return e.askPeers(ctx, name)
	}
	ctx, cancel = context.WithTimeout(ctx, peersPatience)
	defer cancel()
	r, err := e.askPeers(ctx, name)
	if r == nil && !errors.Is(err, ErrDenied) {
		return nil, unknown
	}
	return r, err
}

// askDirectory looks here and in the directory.
func (e *Executable) askDirectory(ctx context.Context, name string) (*route, error) {
	if r := e.locateHere(name); r != nil {
		return r, nil
	}
	d := e.directory()
	if _, host := splitName(name); d == nil || host != "" && e.isHere(host) {
		return nil, e.unknownReceiver(name)
	}
	return e.consult(ctx, d, name, nil)
}

func (e *Executable) consult(ctx context.Context, d Directory, name string, constraints []kqml.Value) (*route, error) {
	handOver(ctx)
	ctx, cancel := e.bounded(e.ownBehalf(ctx))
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

func (e *Executable) broker(ctx context.Context, name string, constraints []kqml.Value, last *route) (*route, error) {
	d := e.directory()
	if d == nil {
		return nil, ErrSorry.errorf("%s has no directory to find a service through", e.name)
	}
	if last != nil {
		if r, _ := e.askDirectory(ctx, last.provider); r != nil {
			r.provider = last.provider
			return r, nil
		}
	}
	return e.consult(ctx, d, name, constraints)
}

// ownBehalf makes a search the executable's own, whichever object started it.
func (e *Executable) ownBehalf(ctx context.Context) context.Context {
	if e.guard != nil {
		ctx = context.WithValue(ctx, behalfKey{}, nil)
	}
	return context.WithValue(ctx, jobKey{}, jobOf(e.procedures.Context()))
}

// askPeers asks all linked executables at once, and takes the first that has
// the name.
func (e *Executable) askPeers(ctx context.Context, name string) (*route, error) {
	e.mu.Lock()
	connections := slices.Collect(maps.Keys(e.connections))
	e.mu.Unlock()
	var sources []func(context.Context) (*Link, error)
	for _, c := range connections {
		sources = append(sources, c.peer)
	}
	for _, l := range e.currentLinks() {
		if !l.dialled && !l.carried && l.Peer() != "" {
			sources = append(sources, func(context.Context) (*Link, error) { return l, nil })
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
			var l *Link
			if l, f.err = source(ctx); l != nil {
				f.route, f.err = l.locate(ctx, name)
			}
			findings <- f
		})
	}
	var doubt error
	var indirect *route // by way of an executable that the object has left
	for range sources {
		switch f := <-findings; {
		case f.err != nil:
			doubt = f.err
		case f.route != nil && f.route.receiver == kqml.Word(name).String():
			return f.route, nil
		case f.route != nil:
			indirect = f.route
		}
	}
	if indirect != nil {
		return indirect, nil
	} else if doubt != nil {
		return nil, doubt
	}
	return nil, ErrUnknownReceiver.errorf("unknown receiver: %s (no object of that name in %s or any executable linked with it)", clip(name, 80), e.name)
}

// Find asks the Bond executable at the other end for one of its own objects or
// agents, and returns its name in the form counter@alpha. If the name has that
// form and names another executable, the question is relayed there. For an object
// that has moved away, the answer names where it went. The error is
// [ErrSorry] if there is no such thing.
func (l *Link) Find(ctx context.Context, name string) (string, error) {
	resident := observe.Resident
	if _, host := splitName(name); host != "" {
		resident += "@" + host
	} else if !l.dialled && !l.carried && !strings.EqualFold(name, l.Peer()) && l.MayName(name) != nil {
		return "", ErrSorry.errorf("%s may not have an object named %s", l.Peer(), clip(name, 80))
	}
	found, err := findObject.Call(l.exe.ownBehalf(ctx), l.Shadow(resident), findArgs{name})
	return string(found), err
}

// locate returns nils if the peer on l does not have the name.
func (l *Link) locate(ctx context.Context, name string) (*route, error) {
	if _, host := splitName(name); host != "" && !strings.EqualFold(host, l.Peer()) {
		return nil, nil
	}
	r := l.route(name)
	address, err := l.Find(ctx, name)
	if errors.Is(err, ErrSorry) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if _, host := splitName(address); !strings.EqualFold(host, l.Peer()) {
		r.receiver = kqml.Word(address).String()
	}
	return r, nil
}
