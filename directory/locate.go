package directory

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const (
	// cacheTimeout is how long a cached entry gets to prove itself.
	cacheTimeout = time.Second
	dialTimeout  = 2 * time.Second
	// maxTries is how often one search follows an object that keeps moving.
	maxTries = 4
	// redialPause is how long an executable that could not be dialled is reached
	// through the central one without trying again.
	redialPause = 30 * time.Second
)

// locator keeps the methods that only the executable calls out of the API.
type locator struct{ *Directory }

func (d locator) NameChanged(name string, present bool) {
	if d.claims != nil {
		d.claims.note(name, present)
	} else if d.registry != nil {
		d.registry.NameChanged(name, present)
	}
}

// SearchesThrough reports whether Locate has asked what is behind l already.
func (d locator) SearchesThrough(l *core.Link) bool {
	return d.claims != nil && d.claims.centralLink() == l
}

// Locate is how the executable's Find reaches the directory.
func (d locator) Locate(ctx context.Context, name string, constraints []kqml.Value) (*core.Shadow, error) {
	s, err := d.locate(ctx, name, constraints)
	return inside.Shadow(s), err
}

// locate trusts neither the cache nor the central directory: it returns a
// shadow only once the executable itself has said that it has the name.
func (d locator) locate(ctx context.Context, name string, constraints []kqml.Value) (*object.Shadow, error) {
	q := Query{Name: name, Constraints: constraints}
	if len(constraints) == 0 {
		if s := d.recall(ctx, name); s != nil {
			return s, nil
		}
	}
	for try := 1; ; try++ {
		e, err := askCentral(ctx, d.Directory, Find, q)
		if errors.Is(err, object.ErrSorry) && len(constraints) == 0 {
			return nil, unknown(name)
		}
		if err != nil {
			return nil, err
		}
		mustOwnName := len(constraints) == 0 && isBare(name) && d.registry != nil
		s, err := d.reach(ctx, e, mustOwnName)
		if err == nil {
			d.cache.Add(fold.Case(e.Address()), e)
			if len(constraints) == 0 {
				d.cache.Add(fold.Case(name), e)
			}
		}
		// The object was there a moment ago, so it may be on the move.
		moving := errors.Is(err, object.ErrUnknownReceiver) && try < maxTries
		worthRepeating := !q.Fresh || moving
		if err == nil || !worthRepeating || ctx.Err() != nil {
			return s, err
		}
		q.Fresh = true
	}
}

func unknown(name string) error {
	return fault.Errorf(object.ErrUnknownReceiver, "unknown receiver: %.80s (no object or agent of that name is in the directory)", name)
}

// recall finds a name without the central directory, or returns nil.
func (d *Directory) recall(ctx context.Context, address string) *object.Shadow {
	e, known := d.cache.Get(fold.Case(address))
	if name, host, _ := strings.Cut(address, "@"); !known && inside.Executable(d.exe).Peer(host) != nil {
		e = Entry{Name: kqml.Symbol(name), Member: Member{Executable: kqml.Symbol(host)}}
		known = true
	}
	// This executable has been searched already.
	if !known || strings.EqualFold(string(e.Executable), d.exe.Name()) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, cacheTimeout)
	defer cancel()
	// A relay would answer for itself, so only a direct link can confirm a bare name.
	direct := d.registry != nil || inside.Executable(d.exe).Peer(string(e.Executable)) != nil
	s, err := d.reach(ctx, e, isBare(address) && direct)
	if err != nil {
		d.cache.Remove(fold.Case(address))
	}
	return s
}

func isBare(name string) bool { return !strings.Contains(name, "@") }

// reach has e's executable confirm it. If bare is set, it must also still own the bare name.
func (d *Directory) reach(ctx context.Context, e Entry, bare bool) (*object.Shadow, error) {
	if strings.EqualFold(string(e.Executable), d.exe.Name()) {
		if s := d.exe.Local(e.Address()); s != nil {
			return s, nil
		}
		return nil, unknown(e.Address())
	}
	l := d.linkTo(ctx, e.Member)
	if l == nil {
		return nil, fault.Errorf(object.ErrUnreachable, "cannot reach %s at %v", e.Executable, e.URLs)
	}
	sought := e.Address()
	if bare {
		sought = string(e.Name)
	}
	found, err := inside.Find(ctx, l, sought)
	isElsewhere := err == nil && fold.Case(found) != fold.Case(e.Address())
	if isElsewhere || errors.Is(err, object.ErrSorry) {
		return nil, unknown(e.Address())
	}
	if err != nil {
		return nil, err
	}
	return inside.ShadowOn(l, e.Address()), nil
}

// linkTo returns a link to m itself if it can, or else to the central directory.
func (d *Directory) linkTo(ctx context.Context, m Member) *core.Link {
	name := string(m.Executable)
	failedAt, hasFailed := d.unreached.Get(m.Incarnation)
	mayDial := !hasFailed || time.Since(failedAt) > redialPause
	if mayDial && inside.Executable(d.exe).Peer(name) == nil {
		dialled := d.dials.DoChan(m.Incarnation, func() (any, error) {
			d.dial(m)
			return nil, nil
		})
		select {
		case <-dialled:
		case <-ctx.Done():
		}
	}
	if l := inside.Executable(d.exe).Peer(name); l != nil || d.claims == nil {
		return l
	}
	return d.claims.centralLink()
}

func (d *Directory) dial(m Member) {
	for _, url := range m.URLs {
		if address, err := transport.Parse(url); err == nil {
			// It is not for a member to say what identity it has.
			url = address.Nameless().String()
		}
		ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
		_, err := inside.DialShared(ctx, d.exe, url, string(m.Executable))
		cancel()
		if err == nil {
			return
		}
		d.exe.Logger().Debug("cannot dial a member of the directory", "member", m.Executable, "error", err)
	}
	// A cluster has no central directory to relay through, so it always dials again.
	if d.registry == nil {
		d.unreached.Add(m.Incarnation, time.Now())
	}
}
