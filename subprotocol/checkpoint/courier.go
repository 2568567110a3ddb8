package checkpoint

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/once"
	"github.com/bondkqml/bond/internal/core/slots"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file delivers posts. A courier is a goroutine that empties one outbox, and ends when that is
// empty or has failed. The object's wake brings another when it is time to try again.

const (
	// These bound the couriers. One receiver has only a share, so that it cannot hold up the others.
	maxCouriers           = 8192
	maxCouriersOfReceiver = 256
	maxWaitingForCourier  = 4096 // This is for each receiver too. Any more are left to their wakes.

	// maxUnderWay is how many posts of one outbox may be sent before the first is answered.
	maxUnderWay = 256

	knownReceivers = 10_000
)

// couriers are those of one store.
type couriers struct {
	store     *Store
	receivers *lru.Cache[string, *receiver] // The key is the folded name.

	mu      sync.Mutex
	running int
	lines   map[string]*line
}

// A receiver is what has been learnt of one.
type receiver struct {
	shadow     *core.Shadow
	keepsOrder atomic.Bool
}

// A line holds the couriers of one receiver, and the senders that wait for one of them.
type line struct {
	running int
	waiting []*entry
}

func (c *couriers) init(s *Store) {
	c.store = s
	c.receivers, _ = lru.New[string, *receiver](knownReceivers) // The size is valid.
	c.lines = map[string]*line{}
}

// sendPosts finds a courier for each stored outbox that is due and has none. It does not block.
func (e *entry) sendPosts() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.synced.agenda.hasPosts() {
		return
	}
	for _, box := range e.synced.agenda.Outboxes {
		name := fold.Case(box.Receiver)
		if box.TryAt <= now() && !slices.Contains(e.delivering, name) && e.store.couriers.hire(e, name) {
			e.delivering = append(e.delivering, name)
		}
	}
}

// hire reports whether a courier will see to the sender's posts for the receiver.
func (c *couriers) hire(sender *entry, name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := cmp.Or(c.lines[name], new(line))
	switch {
	case c.store.isStopping():
		return false
	case l.running < maxCouriersOfReceiver && c.running < maxCouriers:
		l.running++
		c.running++
		c.lines[name] = l
		c.store.exe.Go(func(ctx context.Context) { c.work(ctx, sender, name) })
	case l.running > 0 && len(l.waiting) < maxWaitingForCourier:
		l.waiting = append(l.waiting, sender)
	default:
		return false
	}
	return true
}

func (c *couriers) work(ctx context.Context, sender *entry, name string) {
	select { // A post must not find its receiver missing only because the program has yet to add that.
	case <-inside.Executable(c.store.exe).Connector().Accepted():
	case <-ctx.Done():
	}
	for sender != nil {
		for mayGoOn := true; mayGoOn; {
			mayGoOn = sender.deliverSome(ctx, name)
		}
		sender = c.nextSender(name)
	}
}

// nextSender returns nil, and counts the courier out, if nobody waits.
func (c *couriers) nextSender(name string) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.lines[name]
	if len(l.waiting) > 0 {
		next := l.waiting[0]
		l.waiting[0] = nil
		l.waiting = l.waiting[1:]
		return next
	}
	c.running--
	l.running--
	if l.running == 0 {
		delete(c.lines, name)
	}
	return nil
}

func (c *couriers) receiver(name string) *receiver {
	r, known := c.receivers.Get(fold.Case(name))
	if !known {
		r = &receiver{shadow: inside.Executable(c.store.exe).Finder().Lazy(name)}
		c.receivers.Add(fold.Case(name), r)
	}
	return r
}

// A delivery is one attempt at the oldest posts of an outbox.
type delivery struct {
	sender *entry
	stream string
	box    outbox

	done    int   // This many posts have been carried out.
	err     error // This is why the next one has not, if it was tried.
	isFinal bool
}

// deliverSome makes one attempt and stores its outcome. It reports whether the courier is to go on.
func (e *entry) deliverSome(ctx context.Context, name string) bool {
	d := e.nextDelivery(name)
	if d == nil {
		return false
	}
	d.send(ctx)
	if err := e.object.Do(ctx, d.record); err != nil { // The object's wake will have them sent again.
		e.mu.Lock()
		defer e.mu.Unlock()
		e.stopDelivering(name)
		return false
	}
	return true
}

// nextDelivery returns nil, and dismisses the courier, if nothing is due. It takes only what is stored.
func (e *entry) nextDelivery(name string) *delivery {
	e.mu.Lock()
	defer e.mu.Unlock()
	a := e.synced.agenda
	box := a.outbox(name)
	if box == nil || box.TryAt > now() || e.deleted != nil {
		e.stopDelivering(name)
		return nil
	}
	// Two names may lead to one receiver, and their posts may overtake each other, so each has a stream.
	stream := sha256.Sum256([]byte(a.Life + " " + name))
	return &delivery{sender: e, stream: hex.EncodeToString(stream[:12]), box: *box}
}

func (e *entry) stopDelivering(name string) {
	e.delivering = slices.DeleteFunc(e.delivering, func(other string) bool { return other == name })
}

// send stops at the first post that is not carried out.
func (d *delivery) send(ctx context.Context) {
	s := d.sender.store
	ctx, cancel := context.WithTimeout(ctx, s.exe.Limits().Wait)
	defer cancel()
	to := s.couriers.receiver(d.box.Receiver)
	if len(d.box.Posts) == 1 || !to.keepsOrder.Load() {
		d.sendFirst(ctx, to)
	} else {
		d.sendSeveral(ctx, to)
	}
}

func (d *delivery) sendFirst(ctx context.Context, to *receiver) {
	ctx, m, err := d.compose(ctx, 0)
	var answer slots.Answer
	if err == nil {
		answer, err = to.shadow.Ask(ctx, m)
	}
	d.take(to, answer.Message, err)
}

func (d *delivery) sendSeveral(ctx context.Context, to *receiver) {
	var underWay []*core.Slot
	var unsent error
	for i := range min(len(d.box.Posts), maxUnderWay) {
		asOwner, m, err := d.compose(ctx, i)
		var slot *core.Slot
		if err == nil {
			slot, err = to.shadow.Open(asOwner, m, slots.OneReply)
		}
		if err != nil {
			unsent = err
			break
		}
		defer slot.Close()
		underWay = append(underWay, slot)
	}
	for _, slot := range underWay {
		answer, _ := slot.Next(ctx)
		if !d.take(to, answer.Message, answer.Err) {
			return
		}
	}
	if unsent != nil {
		d.take(to, kqml.Message{}, unsent)
	}
}

// compose returns one of the outbox's posts as it is sent, and the context to send it with.
func (d *delivery) compose(ctx context.Context, i int) (context.Context, kqml.Message, error) {
	exe := d.sender.store.exe
	post := d.box.Posts[i]
	ctx, m, err := post.open(ctx, exe)
	after := "0"
	if i > 0 {
		after = strconv.FormatUint(d.box.Posts[i-1].Number, 10)
	}
	m = m.With(kqml.Sender, kqml.Word(d.sender.object.Name()+"@"+exe.Name()))
	m = m.With(envelope.KeyParam, kqml.String(d.stream+"/"+strconv.FormatUint(post.Number, 10)))
	m = m.With(once.AfterParam, kqml.Word(after))
	return ctx, m, err
}

// take is given the answers in order, and reports whether this post has been carried out.
func (d *delivery) take(to *receiver, answer kqml.Message, err error) bool {
	to.keepsOrder.Store(answer.Get(once.StoredParam).Is("t"))
	if err == nil {
		d.done++
		return true
	}
	d.err = err
	d.isFinal = isFinal(answer, err)
	return false
}

// passingCodes say that a receiver has failed, or was not reached, and not that it has decided anything.
var passingCodes = []object.Code{
	object.ErrFailed, object.ErrPanic, object.ErrTimeout, object.ErrUnreachable, object.ErrUnknownReceiver,
	object.ErrClosed, object.ErrCycle, object.ErrGap, object.ErrBusy, object.Code(failure.TakenOver),
	ErrFull, ErrDamaged, ErrNewer, ErrInUse, ErrUnknownKind, store.ErrDisk, store.ErrDataLost,
}

// isFinal tells a refusal from a failure. A Bond object that has begun the post says which it is.
func isFinal(answer kqml.Message, err error) bool {
	switch {
	case answer.Get(once.FinalParam).Is("t"):
		return true
	case answer.Get(once.UndoneParam).Is("t"):
		return false
	case answer.IsZero(): // It has not been sent, or the search for its receiver has failed.
		return errors.Is(err, object.ErrDenied) || errors.Is(err, object.ErrBadArgument)
	}
	return !slices.Contains(passingCodes, object.Code(failure.Of(err).Code))
}

// record runs as a handler of the sender.
func (d *delivery) record(context.Context) error {
	e := d.sender
	receiver := d.box.Receiver
	box := e.currentAgenda().outbox(receiver)
	if box == nil || box.Posts[0].Number != d.box.Posts[0].Number { // They have been dropped meanwhile.
		return nil
	}
	switch {
	case d.isFinal:
		refused := d.box.Posts[d.done]
		e.edit().removePosts(receiver, refused.Number)
		e.noteRefusal(receiver, refused, d.err)
	case d.done > 0: // If the next one has failed, it is now the first, and gets a try of its own.
		e.edit().removePosts(receiver, d.box.Posts[d.done-1].Number)
	default:
		e.edit().outbox(receiver).setback = d.box.after(d.err)
	}
	return nil
}
