package checkpoint_test

import (
	"context"
	"errors"
	"math"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

var plainKind = is.Must(object.NewKind("plain"))

// holding returns the configuration of a store with one kind, plain, whose state is S.
func holding[S any](dir string, of checkpoint.Of[S]) checkpoint.Config {
	of.Kind = plainKind
	return checkpoint.Config{Dir: dir, Kinds: []checkpoint.Kind{of}, Accept: []string{"plain"}}
}

// edit runs f as a turn of the object named it.
func edit[S any](t *testing.T, h host, f func(*S)) error {
	t.Helper()
	is.Must(object.Get[kqml.Value](t.Context(), h.Local("it"), "subprotocols"))
	o := h.Object("it")
	return o.Do(t.Context(), func(context.Context) error {
		f(o.State().(*S))
		return nil
	})
}

// stateOf returns a copy of the state of the object named it.
func stateOf[S any](t *testing.T, h host) (state S) {
	t.Helper()
	is.OK(t, edit(t, h, func(s *S) { state = *s }))
	return state
}

// box is a state with one field, which the errors must name.
type box[T any] struct{ Held T }

// restarted writes a value in a durable turn, and returns what the next program finds.
func restarted[T any](t *testing.T, value T) (back T, err error) {
	t.Helper()
	config := holding(t.TempDir(), checkpoint.Of[box[T]]{Durable: true})
	h := open(t, config)
	is.Must(h.store.Add(t.Context(), "it", "plain", nil))
	err = edit(t, h, func(b *box[T]) { b.Held = value })
	is.OK(t, h.Close())
	return stateOf[box[T]](t, open(t, config)).Held, err
}

func refusedByOpen[T any](t *testing.T, says ...string) {
	t.Helper()
	_, err := checkpoint.Open(bare(t, object.Config{}), holding("", checkpoint.Of[box[T]]{}))
	if err == nil {
		t.Fatalf("Open took a %T", box[T]{})
	}
	is.Mentions(t, err.Error(), append(says, "field held")...)
}

func refusedAtTheWrite[T any](t *testing.T, value T, says string) {
	t.Helper()
	_, err := restarted(t, value)
	is.Failure(t, err, object.ErrFailed, "field held", says)
}

func comesBack[T any](t *testing.T, value, want T) {
	t.Helper()
	back, err := restarted(t, value)
	is.OK(t, err)
	is.Equal(t, back, want)
}

type (
	writeOnly int
	readOnly  struct{ N int }
	checked   string
	colour    int // only 1 and 2 can be read
	rounded   int

	audit struct {
		Owner string `kqml:",omitempty"`
	}
	audited struct {
		*audit
		Balance int
	}
	shadowing struct {
		audit
		Owner int
	}
	stamped struct {
		time.Time
		By string
	}
	twoTexts struct {
		time.Time
		netip.Addr
		N int
	}
	halfKey struct{ A, b int }
	tree    []tree
)

func (w writeOnly) MarshalText() ([]byte, error) { return []byte("w"), nil }
func (r *readOnly) UnmarshalText([]byte) error   { return nil }
func (c colour) MarshalText() ([]byte, error)    { return []byte(strconv.Itoa(int(c))), nil }
func (r rounded) MarshalText() ([]byte, error)   { return []byte(strconv.Itoa(int(r / 10 * 10))), nil }

func (c *checked) UnmarshalText(text []byte) error {
	*c = checked(text)
	return nil
}

func (c *colour) UnmarshalText(text []byte) error {
	n, _ := strconv.Atoi(string(text))
	if n != 1 && n != 2 {
		return errors.New("no such colour")
	}
	*c = colour(n)
	return nil
}

func (r *rounded) UnmarshalText(text []byte) error {
	n, err := strconv.Atoi(string(text))
	*r = rounded(n)
	return err
}

func TestOpenRefusesATypeThatCannotBeReadBack(t *testing.T) {
	refusedByOpen[[]error](t, "is an interface")
	refusedByOpen[map[string]*struct{ Done func() }](t, "held.done")
	refusedByOpen[chan int](t)
	refusedByOpen[complex128](t)
	refusedByOpen[map[*int]int](t, "pointers in its keys")
	refusedByOpen[writeOnly](t, "none to read it")
	refusedByOpen[*readOnly](t, "none to write it")
	refusedByOpen[atomic.Int64](t, "only unexported fields")

	type sound struct {
		Lock    sync.Mutex
		Skipped func() `kqml:"-"`
		Next    *sound
	}
	open(t, holding("", checkpoint.Of[sound]{}))
}

func TestAValueThatWouldNotComeBackIsRefused(t *testing.T) {
	deep := kqml.Int(1)
	for range kqml.DefaultMaxDepth {
		deep = kqml.List(deep)
	}
	refusedAtTheWrite(t, deep, "levels deep")
	refusedAtTheWrite(t, new((*int)(nil)), "pointer to nil")
	refusedAtTheWrite(t, []kqml.Value{{}}, "zero kqml.Value")
	refusedAtTheWrite(t, math.Inf(1), "no KQML form")
	refusedAtTheWrite[any](t, map[string]any{"a": 1.5}, "another type")
	refusedAtTheWrite[any](t, []any{time.Second}, "another type")
	refusedAtTheWrite[any](t, kqml.Symbol("true"), "another type")
	refusedAtTheWrite(t, map[any]int{1: 1}, "another type")
	refusedAtTheWrite(t, map[halfKey]int{{1, 1}: 1, {1, 2}: 2}, "two keys")
	refusedAtTheWrite(t, colour(3), "cannot read what it writes")
	refusedAtTheWrite(t, rounded(15), "another value")
	refusedAtTheWrite(t, shadowing{audit: audit{"ann"}}, "hides it")
	refusedAtTheWrite(t, stamped{By: "ann"}, "held.by")
	refusedAtTheWrite(t, twoTexts{Time: time.Unix(1, 0)}, "hides it")
}

func TestARefusalQuotesNothingOfTheState(t *testing.T) {
	_, err := restarted(t, map[string]colour{"hunter2": 3})
	is.Failure(t, err, object.ErrFailed, "held[]")
	is.Equal(t, strings.Contains(err.Error(), "hunter2"), false)
}

func TestWhatIsStoredComesBack(t *testing.T) {
	type counts struct {
		ByName map[string]int `kqml:",omitempty"`
	}
	type needed struct {
		N int `kqml:",omitempty,required"`
	}
	type unset struct {
		Raw    kqml.Value `kqml:",required"`
		Counts map[string]int
	}
	writable := counts{map[string]int{}}
	comesBack(t, map[int][]*counts{1: {{}}}, map[int][]*counts{1: {&writable}})
	comesBack(t, map[int]counts{1: {}}, map[int]counts{1: writable})
	comesBack(t, audited{&audit{"ann"}, 5}, audited{&audit{"ann"}, 5})
	comesBack(t, []audited{{audit: &audit{}}, {}}, []audited{{audit: &audit{}}, {}})
	comesBack(t, []any{2.0, 1e20, uint64(1 << 63), 7, float32(0.5), kqml.Symbol(":a")}, []any{2.0, 1e20, uint64(1 << 63), int64(7), 0.5, kqml.Symbol(":a")})
	comesBack(t, []box[kqml.Value]{{}, {kqml.Word("nil")}}, []box[kqml.Value]{{}, {kqml.Word("nil")}})
	comesBack(t, []box[colour]{{0}, {2}}, []box[colour]{{0}, {2}})
	comesBack(t, []needed{{}}, []needed{{}})
	comesBack(t, unset{}, unset{Counts: map[string]int{}})
	comesBack(t, checked("a"), "a")
	comesBack(t, shadowing{Owner: 1}, shadowing{Owner: 1})

	meanTime := time.Date(1890, 1, 1, 0, 0, 0, 0, time.FixedZone("LMT", 3208))
	comesBack(t, meanTime, meanTime.UTC())
}

func TestTheDeepestStateThatIsTakenLoads(t *testing.T) {
	var deepest tree
	for range kqml.DefaultMaxDepth - 2 {
		deepest = tree{deepest}
	}
	comesBack(t, deepest, deepest)
	refusedAtTheWrite(t, tree{deepest}, "levels deep")
}

func TestLoadingLeavesASharedEmbeddedStructAlone(t *testing.T) {
	h := open(t, holding(t.TempDir(), checkpoint.Of[audited]{}))
	o := is.Must(h.store.Add(t.Context(), "it", "plain", nil))
	is.Must(checkpoint.Checkpoint.Call(t.Context(), o.Shadow(), none))
	shared := &audit{"ann"}
	is.OK(t, edit(t, h, func(a *audited) { a.audit = shared }))
	is.Must(checkpoint.Restore.Call(t.Context(), o.Shadow(), none))
	is.Equal(t, stateOf[audited](t, h), audited{})
	is.Equal(t, shared.Owner, "ann")
}

func TestASnapshotShowsMoreThanPropertiesOnlyOfAnAcceptedKind(t *testing.T) {
	type account struct {
		Name    string `kqml:"name"`
		PIN     string `kqml:"pin,secret"`
		Balance int    `kqml:",omitempty"`
	}
	ctx := t.Context()
	snapshotIn := func(h host, kind string, state any) checkpoint.Snapshot {
		o := is.Must(h.store.Add(ctx, kind, kind, state))
		return is.Must(checkpoint.AskSnapshot.Call(ctx, o.Shadow(), none))
	}
	config := holding("", checkpoint.Of[account]{})
	listed := open(t, config)
	whole := snapshotIn(listed, "plain", account{"ann", "1234", 5})
	is.Equal(t, is.Must(kqml.Marshal(whole)).String(), `(:kind plain :state (:name "ann" :balance 5))`)
	is.Must(listed.store.Add(ctx, "copy", "plain", whole))

	config.Accept = nil
	unlisted := open(t, config)
	partial := snapshotIn(unlisted, "plain", account{"ann", "1234", 5})
	is.Equal(t, is.Must(kqml.Marshal(partial)).String(), `(:kind plain :state (:name "ann") :partial true)`)
	is.Failure(t, is.Err(listed.store.Add(ctx, "zeroed", "plain", partial)), object.ErrDenied, "partial")

	record := snapshotIn(unlisted, checkpoint.Record, kqml.MustParse("(:target 21)"))
	is.Equal(t, is.Must(kqml.Marshal(record)).String(), `(:kind record :state (:target 21))`)
}
