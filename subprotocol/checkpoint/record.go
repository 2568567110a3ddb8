package checkpoint

import (
	"encoding/binary"

	"github.com/bondkqml/bond/internal/store"
	"github.com/bondkqml/bond/object"
)

// The buckets. Keys are folded names, or the ids of moves.
const (
	objectsBucket    = "objects"
	departuresBucket = "departures" // names of objects whose move is undecided
	arrivalsBucket   = "arrivals"   // the verdict on each move to here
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
	checkpoint saved  // empty if there is none
	movedTo    string // an executable
	move       string // the id of a move to there that is undecided
}

func (r *record) isMoving() bool { return r.move != "" }
func (r *record) hasMoved() bool { return r.movedTo != "" && r.move == "" }

func (r *record) movingError() error {
	return object.ErrBusy.Errorf("%s is moving to %s, which has not said whether it arrived", r.name, r.movedTo)
}

// texts and versions give the order of the stored form: each text after its
// length, then the versions, all numbers as unsigned varints.
func (r *record) texts() [6]*string {
	return [...]*string{&r.name, &r.kind, &r.state.text, &r.checkpoint.text, &r.movedTo, &r.move}
}

func (r *record) versions() [2]*uint64 { return [...]*uint64{&r.state.version, &r.checkpoint.version} }

func (r *record) put() store.Change {
	data := make([]byte, 0, len(r.state.text)+len(r.checkpoint.text)+len(r.name)+len(r.kind)+16)
	for _, text := range r.texts() {
		data = append(binary.AppendUvarint(data, uint64(len(*text))), *text...)
	}
	for _, version := range r.versions() {
		data = binary.AppendUvarint(data, *version)
	}
	return store.Change{Bucket: objectsBucket, Key: fold(r.name), Value: data}
}

func decodeRecord(name string, data []byte) (*record, error) {
	r := new(record)
	damaged := func() (*record, error) {
		return nil, ErrDamaged.Errorf("the record of %s is damaged: it ends too soon", name)
	}
	for _, text := range r.texts() {
		length, n := binary.Uvarint(data)
		if n <= 0 || length > uint64(len(data)-n) {
			return damaged()
		}
		*text, data = string(data[n:][:length]), data[n:][length:]
	}
	for _, version := range r.versions() {
		var n int
		if *version, n = binary.Uvarint(data); n <= 0 {
			return damaged()
		}
		data = data[n:]
	}
	return r, nil
}

func deletion(name string) []store.Change {
	return []store.Change{{Bucket: objectsBucket, Key: fold(name)}, {Bucket: departuresBucket, Key: fold(name)}}
}
