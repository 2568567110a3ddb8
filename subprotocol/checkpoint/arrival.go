package checkpoint

import (
	"context"

	"github.com/bondkqml/bond/internal/store"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// arrivalsName is the object that other stores move objects to.
const arrivalsName = "resident.arrivals"

var (
	moving = object.NewSubprotocol("moving")
	adopt  = object.Achieve[parcel, struct{}](moving, "adopt")
	// settle answers whether a move happened, and if not, sees that it never will.
	settle = object.Achieve[moveID, bool](moving, "settle")
	// forget says that the source knows of its success.
	forget = object.Achieve[moveID, struct{}](moving, "forget")
)

type moveID struct {
	ID string `kqml:"id,required"`
}

// A parcel is an object on its way. Its states are under a keyword that keeps
// them out of traces, as they hold secret properties too.
type parcel struct {
	ID         string      `kqml:"id,required"`
	Name       kqml.Symbol `kqml:",required"`
	Now        Snapshot    `kqml:"state-secret,required"`
	Checkpoint *Snapshot   `kqml:"checkpoint-secret,omitempty"`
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
		return "", object.ErrBadArgument.Errorf("the id of a move has from 1 to 64 bytes")
	}
	verdict, err := a.db.Get(arrivalsBucket, id)
	return string(verdict), err
}

func verdictOn(id, verdict string) store.Change {
	return store.Change{Bucket: arrivalsBucket, Key: id, Value: []byte(verdict)}
}

func (a *arrivals) adopt(ctx context.Context, p parcel) (none struct{}, err error) {
	switch verdict, err := a.verdict(p.ID); {
	case err != nil || verdict == arrived:
		return none, err
	case verdict == refused:
		return none, object.ErrDenied.Errorf("that move was called off")
	}
	k := a.kinds[fold(string(p.Now.Kind))]
	if k == nil || !k.accepted {
		return none, object.ErrDenied.Errorf("%s does not accept objects of kind %.80s", a.exe.Name(), p.Now.Kind)
	}
	r := &record{name: string(p.Name), kind: k.name()}
	if r.state, err = k.initial(p.Now); err == nil && p.Checkpoint != nil {
		r.checkpoint, err = k.initial(*p.Checkpoint)
	}
	if err != nil {
		return none, object.ErrBadArgument.Errorf("%s cannot take %.80s: %v", a.exe.Name(), p.Name, err)
	}
	if e := a.entry(r.name); e != nil && e.kind == k {
		return none, e.comeBack(ctx, r, verdictOn(p.ID, arrived))
	}
	_, err = a.create(ctx, k, r, verdictOn(p.ID, arrived))
	return none, err
}

// comeBack puts an object in the place of its own forwarding address.
func (e *entry) comeBack(ctx context.Context, r *record, verdict store.Change) (err error) {
	e.disk.Lock()
	if old, _ := e.store.read(r.name); old == nil || !old.hasMoved() {
		err = e.store.taken(e.object)
	} else if err = e.store.db.Write(r.put(), verdict); err == nil {
		e.object.Redirect("")
	}
	if e.disk.Unlock(); err == nil {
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
