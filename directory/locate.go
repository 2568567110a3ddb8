package directory

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/transport"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const (
	// cachePatience is how long a cached entry gets to prove itself.
	cachePatience = time.Second
	dialPatience  = 2 * time.Second
	// redialPause is how long an executable that could not be dialled is reached
	// through the central one without trying again.
	redialPause = 30 * time.Second
)

// behindFind keeps the methods that only the executable calls out of the API.
type behindFind struct{ *Directory }

func (d behindFind) NameChanged(name string, present bool) {
	if d.claims != nil {
		d.claims.note(name, present)
	} else if d.registry != nil {
		d.registry.NameChanged(name, present)
	}
}

// Locate trusts neither the cache nor the central directory: it returns a
// shadow only once the executable itself has said that it has the name.
func (d behindFind) Locate(ctx context.Context, name string, constraints []kqml.Value) (*object.Shadow, error) {
	q := Query{Name: name, Constraints: constraints}
	if len(constraints) == 0 {
		if s := d.recall(ctx, name); s != nil {
			return s, nil
		}
	}
	for {
		e, err := askCentral(ctx, d.Directory, Find, q)
		if errors.Is(err, object.ErrSorry) && len(constraints) == 0 {
			return nil, unknown(name)
		} else if err != nil {
			return nil, err
		}
		s, err := d.reach(ctx, e, len(constraints) == 0 && isBare(name))
		if err == nil {
			if d.cache.Add(fold(e.Address()), e); len(constraints) == 0 {
				d.cache.Add(fold(name), e)
			}
		}
		if err == nil || q.Fresh || ctx.Err() != nil {
			return s, err
		}
		q.Fresh = true
	}
}

func unknown(name string) error {
	return object.ErrUnknownReceiver.Errorf("unknown receiver: %.80s (no object or agent of that name is in the directory)", name)
}

// recall finds a name without the central directory, or returns nil.
func (d *Directory) recall(ctx context.Context, address string) *object.Shadow {
	e, known := d.cache.Get(fold(address))
	if name, host, _ := strings.Cut(address, "@"); !known && d.exe.Peer(host) != nil {
		e, known = Entry{kqml.Symbol(name), Member{Executable: kqml.Symbol(host)}}, true
	}
	if !known || strings.EqualFold(string(e.Executable), d.exe.Name()) { // here has been looked at
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, cachePatience)
	defer cancel()
	s, err := d.reach(ctx, e, isBare(address))
	if err != nil {
		d.cache.Remove(fold(address))
	}
	return s
}

func isBare(name string) bool { return !strings.Contains(name, "@") }

// reach has e's executable confirm it. In a cluster, one that was asked for by its bare name must
// also still own that.
func (d *Directory) reach(ctx context.Context, e Entry, bare bool) (*object.Shadow, error) {
	if strings.EqualFold(string(e.Executable), d.exe.Name()) {
		if s := d.exe.Local(e.Address()); s != nil {
			return s, nil
		}
		return nil, unknown(e.Address())
	}
	l := d.linkTo(ctx, e.Member)
	if l == nil {
		return nil, object.ErrUnreachable.Errorf("cannot reach %s at %v", e.Executable, e.URLs)
	}
	sought := e.Address()
	if bare && d.registry != nil {
		sought = string(e.Name)
	}
	if found, err := l.Find(ctx, sought); errors.Is(err, object.ErrSorry) || err == nil && fold(found) != fold(e.Address()) {
		return nil, unknown(e.Address())
	} else if err != nil {
		return nil, err
	}
	return l.Shadow(e.Address()), nil
}

// linkTo returns a link to m itself if it can, or else to the central directory.
func (d *Directory) linkTo(ctx context.Context, m Member) *object.Link {
	name := string(m.Executable)
	if failed, ok := d.unreached.Get(m.Incarnation); d.exe.Peer(name) == nil && (!ok || time.Since(failed) > redialPause) {
		select {
		case <-d.dials.DoChan(m.Incarnation, func() (any, error) { d.dial(m); return nil, nil }):
		case <-ctx.Done():
		}
	}
	if l := d.exe.Peer(name); l != nil || d.claims == nil {
		return l
	}
	return d.claims.centralLink()
}

func (d *Directory) dial(m Member) {
	for _, url := range m.URLs {
		if address, err := transport.Parse(url); err == nil {
			url = address.Nameless().String() // it is not for a member to say what identity it has
		}
		ctx, cancel := context.WithTimeout(context.Background(), dialPatience)
		l, err := d.exe.Dial(ctx, url)
		if cancel(); err != nil {
			d.exe.Logger().Debug("cannot dial a member of the directory", "member", m.Executable, "error", err)
		} else if strings.EqualFold(l.Peer(), string(m.Executable)) {
			return
		} else {
			l.Close() // someone else has that address here
		}
	}
	if d.registry == nil { // a cluster has no other way
		d.unreached.Add(m.Incarnation, time.Now())
	}
}
