package cluster

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/background"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/clusterstore"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// Name is that of the object in each member that answers other members, and [AcceptLoss].
const Name = clusterstore.Name

const maxQuestions = 4096

var (
	clustering = object.NewSubprotocol("clustering")
	// askHas answers with the executable's holder, if it has the name. For a name without an
	// executable, it must also be the owner.
	askHas = object.Ask[nameQuery, holder](clustering, "has")
	// askTakeOver gives the same answer, once the executable holds the stored object.
	askTakeOver = object.Achieve[nameQuery, holder](clustering, "take-over")
	// askRecheck is askHas for a name that is reserved for the executable, which it settles first.
	askRecheck = object.Achieve[nameQuery, holder](clustering, "recheck")
	// askPlace gives the same answer as askHas, once the executable has made the object of a family.
	askPlace = object.Achieve[nameQuery, holder](clustering, "place")
	// askAudit has the executable of that name reserve all its stored names again.
	askAudit = object.Achieve[nameQuery, holder](clustering, "audit")
)

type nameQuery struct {
	Name string `kqml:",required"`
}

// registry keeps the methods that only the directory and other members call out of the API.
type registry struct{ *Cluster }

// hostMemberObject adds the object that answers other members. The directory and the store of the
// executable find the cluster by it.
func (c *Cluster) hostMemberObject() error {
	places := make(background.Places, maxQuestions)
	handle := func(op object.Operation[nameQuery, holder], method func(context.Context, string) (holder, error)) object.Option {
		return object.HandleLater(op, func(_ *clusterstore.Store, _ context.Context, s nameQuery, reply object.Reply[holder]) error {
			answer := func(ctx context.Context) (holder, error) {
				ctx, cancel := context.WithTimeout(ctx, c.taskTimeout())
				defer cancel()
				return method(ctx, s.Name)
			}
			if !background.Answer(c.exe, places, reply, answer) {
				return fault.Errorf(object.ErrBusy, "%s is busy: its limit is %d searches at once", c.exe.Name(), maxQuestions)
			}
			return nil
		})
	}
	kind, err := object.NewKind("cluster", object.Unlisted(),
		handle(askHas, c.has),
		handle(askTakeOver, c.takeOver),
		handle(askRecheck, c.recheck),
		handle(askPlace, c.placeHere),
		handle(askAudit, c.audit.again),
		c.handleAcceptLoss(places))
	if err == nil {
		_, err = c.exe.Add(Name, kind, &clusterstore.Store{Names: registry{c}, Objects: &c.checkpoints})
	}
	return err
}

func (c *Cluster) has(ctx context.Context, name string) (h holder, err error) {
	lacks := fault.Errorf(object.ErrSorry, "%s has nothing named %.80s", c.exe.Name(), name)
	if c.exe.Local(name) == nil {
		if c.claims.isUnsettled(name) {
			_ = c.claims.sync(ctx) // The asker turns to the others next, and one may be waiting for the name record.
		}
		return h, lacks
	}
	if !strings.Contains(name, "@") {
		c.audit.bringForward(name)
		c.claims.tryAgain(name) // Its owner may have let go just now.
		if err = c.claims.sync(ctx); err == nil && c.claims.isYielded(name) {
			err = lacks
		}
	}
	h, _ = c.lease.current()
	return h, err
}

func (c *Cluster) takeOver(ctx context.Context, name string) (holder, error) {
	err := c.checkpoints.TakeOver(ctx, fold.Case(name))
	// The name may have been yielded to the very record that is now held here. The asker is about to use it.
	if err == nil && c.claims.isYielded(name) {
		c.claims.tryAgain(name)
		err = c.claims.sync(ctx)
	}
	h, _ := c.lease.current()
	return h, err
}

// askMember puts one of the member object's questions to an executable, which may be this one.
func (c *Cluster) askMember(ctx context.Context, executable kqml.Symbol, op object.Operation[nameQuery, holder], name string) (h holder, err error) {
	if fold.Case(executable) == fold.Case(c.exe.Name()) {
		return op.Call(ctx, c.exe.Local(Name), nameQuery{name})
	}
	m, err := op.Message(nameQuery{name})
	if err == nil {
		m, err = registry{c}.Ask(ctx, executable, Name, m)
	}
	if err == nil {
		err = kqml.Unmarshal(m.Content(), &h)
	}
	return h, err
}

func (r registry) Ask(ctx context.Context, executable kqml.Symbol, receiver string, question kqml.Message) (kqml.Message, error) {
	subject := r.prefix + "at." + token(string(executable)) + "." + token(receiver)
	answer, err := r.nats.RequestWithContext(ctx, subject, []byte(question.String()))
	if errors.Is(err, nats.ErrNoResponders) {
		return kqml.Message{}, fault.Errorf(object.ErrUnreachable, "%s is no longer on NATS", executable)
	}
	if err != nil {
		return kqml.Message{}, fault.Errorf(object.ErrUnreachable, "%s does not answer: %v", executable, err)
	}
	m, err := kqml.ParseMessage(string(answer.Data))
	if err == nil {
		err = object.ErrorOf(m)
	}
	return m, err
}

func (r registry) NameChanged(name string, present bool) { r.claims.note(name, present) }
func (r registry) Sync(ctx context.Context) error        { return r.claims.sync(ctx) }

func (r registry) Members(ctx context.Context) (all []clusterstore.Member, err error) {
	err = r.within(ctx, r.memberList.catchUp)
	for _, l := range r.memberList.present() {
		all = append(all, r.member(l.holder))
	}
	return all, err
}

func (r registry) Claims(ctx context.Context) (all []clusterstore.Claim, err error) {
	ctx, cancel := context.WithTimeout(ctx, r.exe.Limits().Wait)
	defer cancel()
	cells, err := r.names.scan(ctx, nameKeys)
	if err = cmp.Or(err, r.memberList.catchUp(ctx)); err != nil {
		return nil, err
	}
	members := map[holder]clusterstore.Member{}
	for _, l := range r.memberList.present() {
		members[l.holder] = r.member(l.holder)
	}
	for _, found := range cells {
		if d := new(nameRecord); decode(found.value, d) == nil && members[d.holder].Executable != "" {
			all = append(all, clusterstore.Claim{Name: d.Name, Member: members[d.holder]})
		}
	}
	return all, nil
}
