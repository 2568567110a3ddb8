package agvent

import (
	"cmp"
	"crypto/ecdh"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/script"
	"github.com/bondkqml/bond/internal/syntax/textfile"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/patterns/pubsub"
)

// A Type is a kind of agvent. Names ignore case.
type Type struct {
	Name       string
	Parent     string   // Parent may be empty. Rules on the parent cover this type, which has its attributes too.
	Attributes []string // Attributes are all that an agvent of the type may show to servers.
}

// An Agvent is what a publisher sends. Only Content is needed.
type Agvent struct {
	// Content is the type and the attributes that servers see and rules match. It is
	// an event, as for [pubsub.Client.Publish].
	Content any

	// Goals stay as they are, and Beliefs may change on the way. Each is a struct, or
	// a [kqml.Value] of the form (:key value ...). Servers see both.
	Goals, Beliefs any

	// Behavior may be nil. The agvent then goes to every matching subscriber, as an event does.
	Behavior *Behavior

	// Sealed is any value that [kqml.Marshal] takes. Only the holders of the keys in
	// For can read it, and what it reports from there only the publisher and they can.
	Sealed any
	For    []*ecdh.PublicKey
}

// An Arrival is an agvent as a subscriber gets it, or a plain event.
type Arrival struct {
	pubsub.Event
	Goals, Beliefs kqml.Value
	Sealed         kqml.Value // Sealed is zero unless it was sealed for this client's key.
	Path           []string   // Path names the servers and subscribers that a behaviour has taken it by.
	Signer         string     // Signer is the publisher's identity. It is empty without trust, and for a plain event.
}

// A Report is what an agvent has told its publisher.
type Report struct {
	Content    kqml.Value // Content is (name :key value ...).
	Server     string     // Server is where the agvent was.
	Subscriber string     // Subscriber names the client at which it was, if any.
}

// An Alert says that a type which the client subscribes to has lost its last publisher,
// or has one again, or for the first time. The subscription is in force all along.
type Alert struct {
	Type       string
	Advertised bool
}

// A Behavior is a checked Starlark script. It is immutable.
type Behavior struct{ name, source, hash string }

// Compile checks a script without running it. Errors, now and on its journeys, start with
// the name and the line. The source may have a byte-order mark, UTF-16 or CRLF.
func Compile(name, source string) (*Behavior, error) {
	text, err := io.ReadAll(textfile.NewReader(strings.NewReader(source)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	b := &Behavior{name: name, source: string(text), hash: script.Hash(string(text))}
	if fault := script.Check(b.source); fault != nil {
		return nil, b.explain(failure{Fault: *fault})
	}
	return b, nil
}

// Limits contain foreign code, on a server or at a subscriber. A zero field takes the
// default given here.
type Limits struct {
	Steps  int           // Steps bounds the steps of one run: 10,000,000.
	Time   time.Duration // Time bounds the processor time of all one agvent's runs in one place: 2 s.
	Memory int           // Memory bounds the bytes in a worker: 64 MiB.
	Size   int           // Size bounds the bytes of an agvent without its behaviour, and of a report: 256 KiB.
	Clones int           // Clones bounds the clones that one agvent makes on one server: 1,000.

	// Dialogue is the time for a subscriber to take an agvent and finish with it: 10 s.
	Dialogue time.Duration

	// These are for servers only.
	Hops    int           // Hops bounds the places on one path: 64.
	Journey time.Duration // Journey is the time until the last clone is disposed of: 20 s.
	Workers int           // Workers is the number of processes: one for each core, and at least 4.
}

func (l Limits) orDefaults() Limits {
	return Limits{
		Steps:    cmp.Or(l.Steps, 10_000_000),
		Time:     cmp.Or(l.Time, 2*time.Second),
		Memory:   cmp.Or(l.Memory, 64<<20),
		Size:     cmp.Or(l.Size, 256<<10),
		Clones:   cmp.Or(l.Clones, 1000),
		Dialogue: cmp.Or(l.Dialogue, 10*time.Second),
		Hops:     cmp.Or(l.Hops, 64),
		Journey:  cmp.Or(l.Journey, 20*time.Second),
		Workers:  cmp.Or(l.Workers, max(4, runtime.GOMAXPROCS(0))),
	}
}

func (l Limits) check() error {
	const leastMemory, mostSize = 16 << 20, dispatch.MaxEventSize * 3 / 4
	switch {
	case min(l.Steps, l.Memory, l.Size, l.Clones, l.Hops, l.Workers) < 0 || min(l.Time, l.Dialogue, l.Journey) < 0:
		return errors.New("a limit for agvents cannot be negative")
	case l.Memory < leastMemory:
		return fmt.Errorf("a worker for agvents needs a memory limit of at least %d bytes", leastMemory)
	case l.Size > mostSize:
		return fmt.Errorf("the size limit for agvents can be at most %d bytes", mostSize)
	}
	return nil
}

func (l Limits) newPool(workers int) *script.Pool {
	return script.NewPool(workers, script.Limits{
		Steps:  l.Steps,
		Memory: l.Memory,
		Size:   l.Size,
		Clones: l.Clones,
		Time:   l.Time,
	})
}
