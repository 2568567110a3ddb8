package cluster

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/background"
	"github.com/bondkqml/bond/internal/scatter"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// deputyName is the object that answers other members.
const (
	deputyName   = directory.Name + ".cluster"
	maxQuestions = 4096
)

var (
	clustering = object.NewSubprotocol("clustering")
	// askHas says who answers, if it has the name. For a bare one it must be the owner.
	askHas = object.Ask[sought, holder](clustering, "has")
	// askTakeOver says the same, once it holds the stored object.
	askTakeOver = object.Achieve[sought, holder](clustering, "take-over")
)

type sought struct {
	Name string `kqml:",required"`
}

// registry keeps the methods that only the directory and other members call out of the API.
type registry struct {
	*Cluster `kqml:"-"`
}

func (c *Cluster) hostDeputy() error {
	places := make(background.Places, maxQuestions)
	handle := func(op object.Operation[sought, holder], method func(context.Context, string) (holder, error)) object.Option {
		return object.HandleLater(op, func(_ *registry, _ context.Context, s sought, reply object.Reply[holder]) error {
			if !background.Answer(c.exe, places, reply, func(ctx context.Context) (holder, error) {
				ctx, cancel := context.WithTimeout(ctx, c.patience())
				defer cancel()
				return method(ctx, s.Name)
			}) {
				return object.ErrBusy.Errorf("%s is busy: its limit is %d searches at once", c.exe.Name(), maxQuestions)
			}
			return nil
		})
	}
	kind, err := object.NewKind("cluster", object.Unlisted(), handle(askHas, c.has), handle(askTakeOver, c.takeOver))
	if err == nil {
		_, err = c.exe.Add(deputyName, kind, &registry{c})
	}
	return err
}

func (c *Cluster) has(ctx context.Context, name string) (h holder, err error) {
	lacks := object.ErrSorry.Errorf("%s has nothing named %.80s", c.exe.Name(), name)
	if c.exe.Local(name) == nil {
		return h, lacks
	} else if !strings.Contains(name, "@") {
		if err = c.claims.sync(ctx); err == nil && c.claims.isYielded(name) {
			err = lacks
		}
	}
	h, _ = c.lease.current()
	return h, err
}

func (c *Cluster) takeOver(ctx context.Context, name string) (holder, error) {
	err := c.checkpoints.TakeOver(ctx, fold(name))
	h, _ := c.lease.current()
	return h, err
}

// askMember puts one of the deputy's questions to an executable, which may be this one.
func (c *Cluster) askMember(ctx context.Context, executable kqml.Symbol, op object.Operation[sought, holder], name string) (h holder, err error) {
	if fold(executable) == fold(c.exe.Name()) {
		return op.Call(ctx, c.exe.Local(deputyName), sought{name})
	}
	m, err := op.Message(sought{name})
	if err == nil {
		m, err = registry{c}.Ask(ctx, directory.Member{Executable: executable}, deputyName, m)
	}
	if err == nil {
		err = kqml.Unmarshal(m.Content(), &h)
	}
	return h, err
}

func (r registry) Ask(ctx context.Context, to directory.Member, receiver string, question kqml.Message) (kqml.Message, error) {
	answer, err := r.nats.RequestWithContext(ctx, r.prefix+"at."+token(string(to.Executable))+"."+token(receiver), []byte(question.String()))
	if errors.Is(err, nats.ErrNoResponders) {
		return kqml.Message{}, object.ErrUnreachable.Errorf("%s is no longer on NATS", to.Executable)
	} else if err != nil {
		return kqml.Message{}, object.ErrUnreachable.Errorf("%s does not answer: %v", to.Executable, err)
	}
	m, err := kqml.ParseMessage(string(answer.Data))
	if err == nil {
		err = object.ErrorOf(m)
	}
	return m, err
}

func (r registry) NameChanged(name string, present bool) { r.claims.note(name, present) }
func (r registry) Sync(ctx context.Context) error        { return r.claims.sync(ctx) }

func (r registry) Members(ctx context.Context) (all []directory.Member, err error) {
	err = r.within(ctx, r.roll.catchUp)
	for _, l := range r.roll.present() {
		all = append(all, r.member(l.holder))
	}
	return all, err
}

func (r registry) Claims(ctx context.Context) (all []directory.Entry, err error) {
	ctx, cancel := context.WithTimeout(ctx, r.exe.Limits().Wait)
	defer cancel()
	cells, err := r.names.scan(ctx, nameKeys)
	if err = cmp.Or(err, r.roll.catchUp(ctx)); err != nil {
		return nil, err
	}
	members := map[holder]directory.Member{}
	for _, l := range r.roll.present() {
		members[l.holder] = r.member(l.holder)
	}
	for _, found := range cells {
		if d := new(deed); decode(found.value, d) == nil && members[d.holder].Executable != "" {
			all = append(all, directory.Entry{Name: d.Name, Member: members[d.holder]})
		}
	}
	return all, nil
}

func (r registry) Find(ctx context.Context, q directory.Query) (directory.Entry, error) {
	ctx, cancel := context.WithTimeout(ctx, r.patience())
	defer cancel()
	name, host, qualified := strings.Cut(q.Name, "@")
	d := deed{Name: kqml.Symbol(name)}
	var err error
	if qualified {
		d.holder, err = r.findAt(ctx, host, q.Name)
	} else {
		d, err = r.findOwner(ctx, name, q.Fresh)
	}
	return directory.Entry{Name: d.Name, Member: r.member(d.holder)}, err
}

func (c *Cluster) findAt(ctx context.Context, host, name string) (holder, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*scatter.Patience)
	defer cancel()
	h, err := c.askMember(ctx, kqml.Symbol(host), askHas, name)
	if _, listed := c.roll.named(host); errors.Is(err, object.ErrUnreachable) && !listed && c.nats.IsConnected() {
		return h, object.ErrSorry.Errorf("no executable named %.80s is in the cluster", host)
	}
	return h, err
}

// findOwner looks for a deed, then for a stored object, and then asks every member.
func (c *Cluster) findOwner(ctx context.Context, name string, fresh bool) (d deed, err error) {
	var found cell
	if err := c.insist(ctx, func(ctx context.Context) (err error) {
		found, err = c.names.read(ctx, nameKey(name))
		return err
	}); err != nil {
		return d, err
	}
	if found.value != nil && decode(found.value, &d) == nil {
		if !fresh && c.roll.has(d.holder) {
			return d, nil
		} else if alive, err := c.isAlive(ctx, d.holder); err != nil {
			return d, err
		} else if alive {
			if _, err := c.findAt(ctx, string(d.Executable), name); !errors.Is(err, object.ErrSorry) {
				return d, err
			}
		}
	}
	d.Name = kqml.Symbol(name)
	if d.holder, err = c.revive(ctx, name); errors.Is(err, object.ErrSorry) {
		d.holder, err = c.search(ctx, name)
	}
	return d, err
}

// search finds what is unlisted, or has yet to be claimed.
func (c *Cluster) search(ctx context.Context, name string) (holder, error) {
	if h, err := c.has(ctx, name); err == nil {
		return h, nil
	} else if err := c.roll.catchUp(ctx); err != nil {
		return h, err
	}
	members := c.roll.present()
	if named, ok := members[fold(name)]; ok {
		return named.holder, nil
	}
	for h := range scatter.Ask(ctx, slices.Collect(maps.Values(members)), func(ctx context.Context, l listing) (holder, error) {
		return c.askMember(ctx, l.Executable, askHas, name)
	}) {
		return h, nil
	}
	return holder{}, object.ErrSorry.Errorf("nothing in the directory is named %.80s", name)
}

// revive returns who serves a stored object, which is whoever can if its last holder has died. The
// error is [object.ErrSorry] if there is no such object.
func (c *Cluster) revive(ctx context.Context, name string) (holder, error) {
	last, err := c.checkpoints.holderOf(ctx, fold(name))
	if err != nil {
		return last, err
	}
	if alive, err := c.isAlive(ctx, last); err != nil {
		return last, err
	} else if alive {
		return c.askMember(ctx, last.Executable, askTakeOver, name)
	}
	var refusal error
	for _, l := range c.roll.present() { // in no order, which spreads the objects
		asking, cancel := context.WithTimeout(ctx, 2*scatter.Patience)
		h, err := c.askMember(asking, l.Executable, askTakeOver, name)
		if cancel(); err == nil || errors.Is(err, object.ErrSorry) {
			return h, err
		} else if errors.Is(err, object.ErrNameTaken) { // another was quicker, or this one has the name in use
			if now, err := c.checkpoints.holderOf(ctx, fold(name)); err == nil && now != last {
				return now, nil
			}
		}
		refusal = err
	}
	return last, object.ErrUnreachable.Errorf("%.80s is stored, but %s has gone and no other executable can take it over: %v", name, last.Executable, refusal)
}
