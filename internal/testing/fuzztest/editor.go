package fuzztest

import (
	"hash/crc32"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/bondkqml/bond/kqml"
)

// An edit is two bytes of the fuzzer's input: a shape of message, and which of those with that
// shape. What is done to it follows from the whole input, as a run is too dear to repeat most of another.
const (
	editSize = 2
	maxEdits = 64
	maxBurst = 24
)

// A turn is the nth message of a shape. Unlike the nth of all, that is much the same from run
// to run, and a rare message is picked as often as a heartbeat.
type turn struct {
	shape string
	n     int
}

// An editor spoils the messages of one run.
type editor struct {
	rehearsal *editor // nil in the rehearsal itself
	word      kqml.Value
	log       func(format string, args ...any)

	mu     sync.Mutex
	seeds  map[turn]uint64
	counts map[string]int // by shape
	seen   []kqml.Value   // the first few of each
	copies int64
}

func newEditor(rehearsal *editor, edits []byte, word string) *editor {
	e := &editor{rehearsal: rehearsal, word: kqml.String(word), seeds: map[turn]uint64{}, counts: map[string]int{}}
	if v, err := kqml.Parse(word); err == nil {
		e.word = v
	}
	salt := uint64(crc32.ChecksumIEEE(append([]byte(word), edits...))) << 32
	for ; len(edits) >= editSize; edits = edits[editSize:] {
		shape := rehearsal.shapeFor(edits[0])
		e.seeds[turn{shape, int(edits[1]) % rehearsal.counts[shape]}] = salt + uint64(len(edits))
	}
	return e
}

// shapeFor picks by the highest score, so that a seed keeps its meaning when a scene gains
// other shapes.
func (e *editor) shapeFor(choice byte) (best string) {
	var highest uint64
	for shape := range e.counts {
		if score := rand.NewPCG(uint64(choice), uint64(crc32.ChecksumIEEE([]byte(shape)))).Uint64(); score >= highest {
			best, highest = shape, score
		}
	}
	return best
}

func (e *editor) rehearsing() bool { return e.rehearsal == nil }

func (e *editor) stop() {
	e.mu.Lock()
	defer e.mu.Unlock()
	clear(e.seeds)
}

var keywords = regexp.MustCompile(`:[a-z][a-z-]* `)

func shapeOf(name string, v kqml.Value) string {
	keys := keywords.FindAllString(v.String(), -1)
	slices.Sort(keys)
	return name + " " + strings.Join(slices.Compact(keys), "")
}

// take notes v, and returns nil unless it is to be spoilt. The caller holds e.mu.
func (e *editor) take(name string, v kqml.Value) *mutator {
	shape := shapeOf(name, v)
	n := e.counts[shape]
	e.counts[shape]++
	if n < 3 {
		e.seen = append(e.seen, v)
	}
	seed, chosen := e.seeds[turn{shape, n}]
	if !chosen {
		return nil
	}
	return &mutator{rand.New(rand.NewPCG(seed, 0)), e.word, slices.Concat(e.seen, e.rehearsal.seen)}
}

// edit returns what is sent in place of m: nothing, a spoilt one, or m with spoilt copies
// around it, which meet the same state and leave the conversation on its course.
func (e *editor) edit(m kqml.Message) (sent []kqml.Value) {
	e.mu.Lock()
	defer e.mu.Unlock()
	name := m.Verb()
	if m.Get(kqml.InReplyTo).IsZero() {
		name += " " + m.Content().At(0).String()
	}
	mutator := e.take(name, m.Value())
	if mutator == nil {
		return []kqml.Value{m.Value()}
	}
	switch fate := mutator.IntN(32); {
	case fate == 0:
		e.log("lost %.1000s", m)
	case fate <= 4:
		sent = append(sent, mutator.spoil(m.Value()))
	default:
		for range 1 + mutator.IntN(maxBurst) {
			c := m
			e.copies++
			if !m.Get(kqml.ReplyWith).IsZero() {
				c = m.With(kqml.ReplyWith, kqml.Word("copy"+kqml.Int(e.copies).String()))
			}
			sent = append(sent, mutator.spoil(c.Value()))
		}
		sent = slices.Insert(sent, mutator.IntN(len(sent)+1), m.Value())
	}
	for _, v := range sent {
		e.log("sent %.1000s", v)
	}
	return sent
}

// Variants returns what to send in place of m, by a way that the world does not see.
func (w *World) Variants(m kqml.Message) []kqml.Value { return w.editor.edit(m) }

// Record returns what to store in place of a record of KQML, which is nil if it is lost.
func (w *World) Record(kind string, text []byte) []byte {
	e := w.editor
	e.mu.Lock()
	defer e.mu.Unlock()
	v, err := kqml.Parse(string(text))
	if err != nil {
		return text
	}
	mutator := e.take(kind, v)
	if mutator == nil || mutator.IntN(len(e.seeds)) > 1 { // one bad record may be enough to refuse them all
		return text
	}
	if mutator.IntN(10) == 0 {
		e.log("lost among %s: %.1000s", kind, v)
		return nil
	}
	v = mutator.spoil(v)
	e.log("stored among %s: %.1000s", kind, v)
	return []byte(v.String())
}
