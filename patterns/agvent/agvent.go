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

	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/script"
	"github.com/bondkqml/bond/internal/textfile"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/patterns/pubsub"
)

// A Type is a kind of agvent. Names ignore case.
type Type struct {
	Name       string
	Parent     string   // if not empty, rules on it cover this type, which has its attributes too
	Attributes []string // all that an agvent of the type may show to servers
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
	Sealed         kqml.Value // zero unless it was sealed for this client's key
	Path           []string   // the servers and subscribers that a behaviour has taken it by
	Signer         string     // the publisher's identity; empty without trust, and for a plain event
}

// A Report is what an agvent has told its publisher.
type Report struct {
	Content    kqml.Value // (name :key value ...)
	Server     string     // where it was
	Subscriber string     // and at which of its clients, if at any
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
	b := &Behavior{name, string(text), script.Hash(string(text))}
	if fault := script.Check(b.source); fault != nil {
		return nil, b.explain(failure{Fault: *fault})
	}
	return b, nil
}

// Limits contain foreign code, on a server or at a subscriber. A zero field takes the
// default given here.
type Limits struct {
	Steps  int           // of one run: 10,000,000
	Time   time.Duration // of a processor, for all of one agvent's runs in one place: 2 s
	Memory int           // bytes in a worker: 64 MiB
	Size   int           // bytes of an agvent without its behaviour, and of a report: 256 KiB
	Clones int           // that one agvent makes on one server: 1,000

	Dialogue time.Duration // for a subscriber to take an agvent and finish with it: 10 s

	// These are for servers only.
	Hops    int           // places on one path: 64
	Journey time.Duration // until the last clone is disposed of: 20 s
	Workers int           // processes: one for each core, and at least 4
}

func (l Limits) orDefaults() Limits {
	return Limits{
		cmp.Or(l.Steps, 10_000_000), cmp.Or(l.Time, 2*time.Second), cmp.Or(l.Memory, 64<<20), cmp.Or(l.Size, 256<<10), cmp.Or(l.Clones, 1000),
		cmp.Or(l.Dialogue, 10*time.Second), cmp.Or(l.Hops, 64), cmp.Or(l.Journey, 20*time.Second), cmp.Or(l.Workers, max(4, runtime.GOMAXPROCS(0))),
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
	return script.NewPool(workers, script.Limits{Steps: l.Steps, Memory: l.Memory, Size: l.Size, Clones: l.Clones, Time: l.Time})
}
