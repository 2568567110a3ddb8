package checkpoint

import (
	"encoding/binary"
	"math"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/once"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/object"
)

// The buckets. Keys are folded names, or the ids of moves.
const (
	objectsBucket    = "objects"
	departuresBucket = "departures" // This bucket names the objects whose move is undecided.
	arrivalsBucket   = "arrivals"   // This bucket has the verdict on each move to here.

	// For each name that another store had first, this bucket has that store's executable.
	yieldedBucket = "yielded"

	wakesBucket  = "wakes"  // The keys are times and names, as wakeKey writes them.
	notesBucket  = "notes"  // The keys are groups and ids, as noteKey writes them.
	buriedBucket = "buried" // The keys are groups of notes that are to be deleted.
)

// A saved state is KQML text, with the version of the kind that wrote it.
type saved struct {
	version uint64
	text    string
}

// A record is all that is stored of an object. One that has moved away keeps
// only its name, its kind and where it went.
type record struct {
	name, kind string
	state      saved
	checkpoint saved  // checkpoint is empty if there is none.
	movedTo    string // movedTo is the name of an executable.
	move       string // move is the id of a move to there that is undecided.

	agenda   *agenda // agenda is nil until a durable object has a key, an alarm or a post.
	revision uint64  // revision counts the turns that have set notes.
	notes    *[]note // notes were read from a record in JetStream, and may not have been copied out.
	isBlank  bool    // isBlank says that this is what a family's object begins with, and is not stored.
}

func (r *record) isMoving() bool { return r.move != "" }
func (r *record) hasMoved() bool { return r.movedTo != "" && r.move == "" }

func (r *record) movingError() error {
	return fault.Errorf(object.ErrBusy, "%s is moving to %s, which has not said whether it arrived", r.name, r.movedTo)
}

// The stored form of format 1 is the texts, each after its length, and then the versions of the state and
// the checkpoint. All numbers are unsigned varints.
//
// A record with an agenda has format 2. In place of the state's version it has laterFormat, so that a
// program which would drop the agenda refuses the state as too new. Then follow the format, the state's
// real version, the revision, the agenda in KQML, and a count of notes with the id, version and value of each.
const (
	laterFormat  = math.MaxUint64
	recordFormat = 2
)

func (r *record) texts() [6]*string {
	return [...]*string{&r.name, &r.kind, &r.state.text, &r.checkpoint.text, &r.movedTo, &r.move}
}

func (r *record) put() store.Change { return r.putWithNotes(nil) }

func (r *record) putWithNotes(notes []note) store.Change {
	if r.agenda == nil {
		return r.putAs("", notes)
	}
	return r.putAs(r.agenda.text(), notes)
}

// putAs is putWithNotes for a caller that has the text of the agenda.
func (r *record) putAs(agendaText string, notes []note) store.Change {
	const numbersSize = 40
	data := make([]byte, 0, len(r.state.text)+len(r.checkpoint.text)+len(r.name)+len(r.kind)+len(agendaText)+numbersSize)
	for _, text := range r.texts() {
		data = appendText(data, *text)
	}
	if r.agenda == nil {
		data = appendNumbers(data, r.state.version, r.checkpoint.version)
	} else {
		data = appendNumbers(data, laterFormat, r.checkpoint.version, recordFormat, r.state.version, r.revision)
		data = appendText(data, agendaText)
		data = appendNumbers(data, uint64(len(notes)))
		for _, n := range notes {
			data = append(data, n.id[:]...)
			data = appendNumbers(data, n.version)
			data = appendText(data, n.value)
		}
	}
	return store.Change{Bucket: objectsBucket, Key: fold.Case(r.name), Value: data}
}

func appendText[T string | []byte](data []byte, text T) []byte {
	data = appendNumbers(data, uint64(len(text)))
	return append(data, text...)
}

func appendNumbers(data []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		data = binary.AppendUvarint(data, n)
	}
	return data
}

func decodeRecord(name string, data []byte) (*record, error) { return decodeParts(name, data, true) }

// decodeHead leaves out the agenda, for a caller that only wants to know what the object is, and where.
func decodeHead(name string, data []byte) (*record, error) { return decodeParts(name, data, false) }

func decodeParts(name string, data []byte, withAgenda bool) (*record, error) {
	r := new(record)
	d := decoder{rest: data}
	for _, text := range r.texts() {
		*text = d.text()
	}
	r.state.version = d.number()
	r.checkpoint.version = d.number()
	if r.state.version == laterFormat && withAgenda {
		if err := r.decodeAgenda(name, &d); err != nil {
			return nil, err
		}
	}
	if d.endedTooSoon {
		return nil, fault.Errorf(ErrDamaged, "the record of %s is damaged: it ends too soon", name)
	}
	return r, nil
}

func (r *record) decodeAgenda(name string, d *decoder) (err error) {
	if format := d.number(); format > recordFormat {
		return fault.Errorf(ErrNewer, "the record of %s has format %d, from a newer release of Bond; this one reads up to format %d", name, format, recordFormat)
	}
	r.state.version = d.number()
	r.revision = d.number()
	text := d.text()
	var notes []note
	for count := d.number(); count > 0 && !d.endedTooSoon; count-- {
		id := once.Hash(d.bytes(len(once.Hash{})))
		version := d.number()
		notes = append(notes, note{id: id, version: version, value: []byte(d.text())})
	}
	if notes != nil {
		r.notes = &notes
	}
	if r.agenda, err = parseAgenda(text); err != nil && !d.endedTooSoon {
		return fault.Errorf(ErrDamaged, "the record of %s is damaged: its alarms and posts cannot be read: %v", name, err)
	}
	return nil
}

// A decoder reads the parts of a stored form. Once that has ended too soon, it gives zeros.
type decoder struct {
	rest         []byte
	endedTooSoon bool
}

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 {
		d.endedTooSoon = true
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

func (d *decoder) bytes(count int) []byte {
	if count > len(d.rest) {
		d.endedTooSoon = true
		return make([]byte, count)
	}
	taken := d.rest[:count]
	d.rest = d.rest[count:]
	return taken
}

func (d *decoder) text() string {
	length := d.number()
	if length > uint64(len(d.rest)) {
		d.endedTooSoon = true
		return ""
	}
	return string(d.bytes(int(length)))
}
