package checkpoint

import (
	"context"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// arrivalsName is the object that other stores move objects to.
const arrivalsName = "resident.arrivals"

var (
	moving = object.NewSubprotocol("moving")
	adopt  = object.Achieve[movingObject, struct{}](moving, "adopt")
	// settle answers whether a move happened, and if not, sees that it never will.
	settle = object.Achieve[moveID, bool](moving, "settle")
	// forget says that the source knows of its success.
	forget = object.Achieve[moveID, struct{}](moving, "forget")
)

type moveID struct {
	ID string `kqml:"id,required"`
}

// A movingObject is an object on its way. Its states are under a keyword that keeps
// them out of traces, as they hold secret properties too.
type movingObject struct {
	ID         string      `kqml:"id,required"`
	Name       kqml.Symbol `kqml:",required"`
	Now        Snapshot    `kqml:"state-secret,required"`
	Checkpoint *Snapshot   `kqml:"checkpoint-secret,omitempty"`

	// These two are set if the object has alarms, posts or idempotency keys.
	Agenda string       `kqml:"agenda-secret,omitempty"`
	Notes  []movingNote `kqml:"notes-secret,omitempty"`

	// InMemory says that the object was not on disk where it comes from.
	InMemory bool `kqml:"in-memory,omitempty"`
}

const arrived, refused = "arrived", "refused"

// arrivals is the state of that object. It decides one move at a time.
type arrivals struct {
	*Store `kqml:"-"`
}

func (s *Store) hostArrivals() error {
	kind, err := object.NewKind("arrivals", object.Unlisted(), object.OwnGoroutine(),
		object.Handle(adopt, (*arrivals).adopt), object.Handle(settle, (*arrivals).settle), object.Handle(forget, (*arrivals).forget))
	if err == nil {
		_, err = s.exe.Add(arrivalsName, kind, &arrivals{s})
	}
	return err
}

func (a *arrivals) verdict(id string) (string, error) {
	if id == "" || len(id) > 64 {
		return "", fault.Errorf(object.ErrBadArgument, "the id of a move has from 1 to 64 bytes")
	}
	verdict, err := a.db.Get(arrivalsBucket, id)
	return string(verdict), err
}

func verdictOn(id, verdict string) store.Change {
	return store.Change{Bucket: arrivalsBucket, Key: id, Value: []byte(verdict)}
}

func (a *arrivals) adopt(ctx context.Context, p movingObject) (none struct{}, err error) {
	switch verdict, err := a.verdict(p.ID); {
	case err != nil || verdict == arrived:
		return none, err
	case verdict == refused:
		return none, fault.Errorf(object.ErrDenied, "that move was called off")
	}
	k := a.kinds[fold.Case(string(p.Now.Kind))]
	if k == nil || !k.accepted {
		return none, fault.Errorf(object.ErrDenied, "%s does not accept objects of kind %.80s", a.exe.Name(), p.Now.Kind)
	}
	if !a.onDisk && !p.InMemory {
		return none, fault.Errorf(object.ErrDenied, "%s has no data directory, so it cannot store %.80s", a.exe.Name(), p.Name)
	}
	r := &record{name: string(p.Name), kind: k.name()}
	if r.state, err = k.initial(p.Now); err == nil && p.Checkpoint != nil {
		r.checkpoint, err = k.initial(*p.Checkpoint)
	}
	var with []store.Change
	if err == nil {
		with, err = a.unpack(p, k, r)
	}
	if err != nil {
		return none, fault.Errorf(object.ErrBadArgument, "%s cannot take %.80s: %v", a.exe.Name(), p.Name, err)
	}
	with = append(with, verdictOn(p.ID, arrived))
	if e := a.entry(r.name); e != nil && e.kind == k && !e.giveWay(ctx) {
		return none, e.replaceForwarding(ctx, r, sourceOf(ctx), with)
	}
	_, err = a.create(ctx, k, r, sourceOf(ctx), with...)
	return none, err
}

// sourceOf returns the executable that sent a handler's message, or "" if a relay has hidden that.
func sourceOf(ctx context.Context) string {
	l := core.LinkOf(ctx)
	if l == nil {
		return ""
	}
	sender, host, qualified := strings.Cut(object.Caller(ctx).Name(), "@")
	switch {
	case !qualified:
		return l.Peer()
	case strings.Contains(sender, "~"):
		return ""
	}
	return host
}

// replaceForwarding puts an object in the place of its own forwarding address.
func (e *entry) replaceForwarding(ctx context.Context, r *record, from string, with []store.Change) (err error) {
	e.disk.Lock()
	if old, _ := e.store.read(r.name); old == nil || !old.hasMoved() {
		err = e.store.taken(e.object)
	} else if err = e.store.db.Write(append(with, r.put())...); err == nil {
		e.store.waker.expect(r.agenda.wake())
		e.store.names.changed(r.name, from)
		inside.Object(e.object).Redirect("")
	}
	e.disk.Unlock()
	if err == nil {
		e.wake(ctx)
	}
	return err
}

func (a *arrivals) settle(_ context.Context, move moveID) (bool, error) {
	verdict, err := a.verdict(move.ID)
	if verdict == "" && err == nil {
		err = a.db.Write(verdictOn(move.ID, refused))
	}
	return verdict == arrived, err
}

func (a *arrivals) forget(_ context.Context, move moveID) (none struct{}, err error) {
	verdict, err := a.verdict(move.ID)
	if verdict == arrived {
		err = a.db.Write(store.Change{Bucket: arrivalsBucket, Key: move.ID})
	}
	return none, err
}
