package negotiate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/background"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/syntax/fields"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/tuplespace"
)

const (
	maxParties     = 256
	maxEntry       = 8 << 10 // maxEntry bounds the bytes of a condition or an evaluation.
	keptAgreements = 32
	silentRounds   = 3 // A party's condition is dropped after this many silent rounds in a row.
)

// Config describes one negotiation.
type Config struct {
	// Topic tells it from others in the same space.
	Topic string

	// Catalog returns the policies, with their measures for the parties' tasks, which it gets by
	// lower-case name. Ties go to the earlier policy. It is called once with nil at the start, to
	// name the measures, and must not block.
	Catalog func(tasks map[string]Task) []Policy

	// Constraints holds global bounds, which no method trades away. If no policy is within them
	// there is no agreement. Its weights are ignored.
	Constraints Quality

	// Parties are waited for, up to the deadline, before the first agreement, and are never
	// dropped for silence. Others may join and leave at any time.
	Parties []string

	// Priorities weigh the parties' utilities. One that is not listed has 1.
	Priorities map[string]float64

	// Deadline is how long all have to accept a policy before priorities decide: 1 s.
	Deadline time.Duration

	// Against flapping, a policy stays until another's utility is higher by more than Margin (0.1),
	// and switches are Dwell (1 s) apart unless a constraint is broken. Where changing tasks cause
	// switch after switch, a rival must also stay ahead for up to 32 times Dwell. Negative means none.
	Dwell  time.Duration
	Margin float64
}

// A Facilitator raises the issues of one topic, posts options and collects evaluations.
type Facilitator struct {
	config   Config
	topic    kqml.Symbol
	space    *tuplespace.Space
	logger   *slog.Logger
	measures []string

	// The rest belongs to its goroutine.
	parties   map[string]*party // parties is keyed by folded name.
	current   Agreement
	damper    damper
	offered   options // offered holds the latest options.
	lastRound int64
	open      *round
	timer     *time.Timer // timer is for the open round.
}

type party struct {
	winCondition
	entry kqml.Value
	partyHistory
}

// A partyHistory is what has been learnt of a party, whatever its condition.
type partyHistory struct {
	asked  bool
	silent int               // silent counts the rounds in a row that the party has not answered.
	vetoes map[string]string // vetoes holds its last rejections that its condition did not explain.
}

// Facilitate runs a negotiation in a space of exe, until ctx ends or exe closes.
func Facilitate(ctx context.Context, exe *object.Executable, space *tuplespace.Space, config Config) (*Facilitator, error) {
	f := &Facilitator{
		topic:   kqml.Symbol(config.Topic),
		space:   space,
		logger:  exe.Logger().With("topic", config.Topic),
		parties: map[string]*party{},
	}
	err := f.configure(config)
	if err == nil {
		err = space.Update(func(tx *tuplespace.Tx) error {
			if _, taken := tx.Read(template("negotiation", f.topic)); taken {
				return fault.Errorf(object.ErrNameTaken, "it has a facilitator already")
			}
			return tx.Put(negotiation{f.topic, f.measures})
		})
	}
	if err != nil {
		return nil, fmt.Errorf("negotiating %s: %w", config.Topic, err)
	}
	if earlier := f.Agreements(); len(earlier) > 0 {
		f.current = earlier[len(earlier)-1]
		f.lastRound = f.current.Round
	}
	changes := make(chan tuplespace.Change)
	goWithin(ctx, exe, func(ctx context.Context) { f.watch(ctx, changes) })
	exe.Go(func(context.Context) { f.run(changes) })
	return f, nil
}

// goWithin runs f on a goroutine of exe, with a context that has the values of ctx and ends with either.
// A negotiation outlasts the request that has begun it, so f is not in that trace.
func goWithin(ctx context.Context, exe *object.Executable, f func(context.Context)) {
	exe.Go(func(life context.Context) {
		ctx, cancel := context.WithCancel(background.AsUpkeep(ctx, exe))
		defer cancel()
		defer context.AfterFunc(life, cancel)()
		f(ctx)
	})
}

func checkTopic(topic string) error {
	if !fields.IsName(topic) || len(topic) > 200 {
		return fault.Errorf(object.ErrBadArgument, "%.80q cannot be a topic: %s", topic, fields.NameRule)
	}
	return nil
}

func (f *Facilitator) configure(c Config) error {
	if err := checkTopic(c.Topic); err != nil {
		return err
	}
	if c.Catalog == nil || c.Deadline < 0 {
		return fault.Errorf(object.ErrBadArgument, "it needs a catalogue, and a deadline that is not negative")
	}
	if !(c.Margin < 1) {
		return fault.Errorf(object.ErrBadArgument, "a margin of %v would never let the policy change: utilities are from 0 to 1", c.Margin)
	}
	for _, p := range c.Catalog(nil) {
		f.measures = append(f.measures, p.Measures.names()...)
	}
	slices.Sort(f.measures)
	f.measures = slices.Compact(f.measures)
	f.config = c
	f.config.Deadline = cmp.Or(c.Deadline, time.Second)
	f.config.Dwell = cmp.Or(c.Dwell, time.Second)
	f.config.Margin = max(0, cmp.Or(c.Margin, 0.1))
	f.config.Constraints = Condition{Quality: c.Constraints}.clone().Quality
	f.config.Parties = slices.Clone(c.Parties)
	f.damper.dwell = max(f.config.Dwell, 0)
	f.config.Priorities = map[string]float64{}
	for name, priority := range c.Priorities {
		f.config.Priorities[fold.Case(name)] = priority
		if (Figures{"a": priority}).check() != nil {
			return fault.Errorf(object.ErrBadArgument, "the priority of %s must be a number of 0 or more, not %v", name, priority)
		}
	}
	return c.Constraints.Check(f.measures)
}

// Agreements returns the latest 32, oldest first.
func (f *Facilitator) Agreements() (all []Agreement) {
	for _, entry := range f.space.All(template("agreement", f.topic)) {
		if a := new(Agreement); kqml.Unmarshal(entry, a) == nil {
			all = append(all, *a)
		}
	}
	return all
}

// Watch yields the latest agreement, if there is one, and then each new one, until ctx ends or
// the executable closes. A loop that falls far behind skips to the latest.
func (f *Facilitator) Watch(ctx context.Context) iter.Seq[Agreement] {
	return func(yield func(Agreement) bool) {
		for err := error(object.ErrGap); errors.Is(err, object.ErrGap); {
			var from int64
			if all := f.Agreements(); len(all) > 0 {
				from = all[len(all)-1].Round
			}
			var change tuplespace.Change
			for change, err = range f.space.Watch(ctx, template("agreement", f.topic)) {
				if err != nil || change.Taken {
					continue
				}
				var a Agreement
				if kqml.Unmarshal(change.Tuple, &a) != nil || a.Round < from {
					continue
				}
				if !yield(a) {
					return
				}
			}
		}
	}
}

// watch passes on the topic's changes. After a gap, the entries that stand come again.
func (f *Facilitator) watch(ctx context.Context, changes chan<- tuplespace.Change) {
	defer close(changes)
	err := error(object.ErrGap)
	for errors.Is(err, object.ErrGap) {
		var change tuplespace.Change
		for change, err = range f.space.Watch(ctx, template("*", f.topic)) {
			if err == nil {
				changes <- change // The method run takes changes until the channel is closed.
			}
		}
	}
	if ctx.Err() == nil && !errors.Is(err, object.ErrClosed) {
		f.logger.Error("the negotiation has ended", "error", err)
	}
}

func (f *Facilitator) run(changes <-chan tuplespace.Change) {
	f.timer = time.NewTimer(time.Hour)
	f.timer.Stop()
	defer f.close()
	rollCalls := time.NewTicker(max(time.Minute, f.config.Deadline))
	defer rollCalls.Stop()
	for {
		select {
		case change, more := <-changes:
			if !more {
				return
			}
			f.notice(change)
		case <-f.timer.C:
			f.timeUp()
		case <-rollCalls.C:
			f.callRoll()
		}
	}
}

// notice acts on a change in the space. An entry that makes no sense is replaced by a refusal.
func (f *Facilitator) notice(c tuplespace.Change) {
	var err error
	switch head := c.Tuple.At(0); {
	case head.Is("win-condition") && c.Taken:
		f.withdrawn(c.Tuple)
	case c.Taken:
	case head.Is("win-condition"):
		err = f.posted(c.Tuple)
	case head.Is("issue"):
		if number, _ := c.Tuple.Get("round").Int(); f.open != nil && f.open.stage == raised && number == f.open.Round {
			f.generateOptions()
		}
	case head.Is("evaluation"):
		err = f.evaluated(c.Tuple)
	}
	if err != nil {
		f.logger.Warn("an entry was refused", "error", err)
		f.remove(c.Tuple)
		// A failure has been logged.
		_ = f.replace("refusal", refusal{
			Topic:   f.topic,
			Entry:   fmt.Sprintf("%.400s", c.Tuple),
			Comment: err.Error(),
		})
	}
}

func read(entry kqml.Value, into any) error {
	if len(entry.String()) > maxEntry {
		return fault.Errorf(object.ErrLimit, "the entry is too large: the limit is %d bytes", maxEntry)
	}
	return kqml.UnmarshalStrict(entry, into)
}

// posted takes in a party's win condition, in place of its earlier one.
func (f *Facilitator) posted(entry kqml.Value) error {
	p := &party{entry: entry}
	if err := read(entry, &p.winCondition); err != nil {
		return err
	}
	if err := p.check(f.measures); err != nil {
		return err
	}
	before := f.parties[fold.Case(p.Party)]
	if before == nil && len(f.parties) >= maxParties && !f.isListed(p.Party) {
		return fault.Errorf(object.ErrLimit, "there are too many parties: the limit is %d", maxParties)
	}
	f.parties[fold.Case(p.Party)] = p
	if before == nil {
		f.revised(p.Party+" joined", false)
		return nil
	}
	if before.entry != entry || f.count(entry) > 1 {
		f.remove(before.entry)
	}
	p.partyHistory = before.partyHistory
	if before.Quality.equal(p.Quality) {
		f.revised(p.Party+" revised its task", true)
	} else {
		p.vetoes = nil
		f.revised(p.Party+" revised its conditions", false)
	}
	return nil
}

func (f *Facilitator) withdrawn(entry kqml.Value) {
	name := entry.Get("party").Text()
	if p := f.parties[fold.Case(name)]; p != nil && p.entry == entry && f.count(entry) == 0 {
		delete(f.parties, fold.Case(name))
		f.revised(name+" left", false)
	}
}

// isListed reports whether the configuration lists a party.
func (f *Facilitator) isListed(name string) bool {
	return slices.ContainsFunc(f.config.Parties, func(p string) bool { return fold.Case(p) == fold.Case(name) })
}
