package scheduling

import (
	"fmt"
	"strconv"
	"time"

	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/kqml"
)

// This file keeps contracts on disk. Each record is KQML, written once, and a contract's
// cost for a task is one record.

const (
	agreements  = "contracts" // The key is the contract's id.
	completions = "results"   // The key is id/index.
	endings     = "endings"   // The key is the contract's id.
)

// These are the versions of an agreement. Each is written in the lowest that holds it. Version 1 has no
// number, and is for a contract that has neither an owner nor a trace.
const (
	keyedFormat  = 2 // It says which key its owner had.
	tracedFormat = 3 // It has the trace context of its submission.
)

type (
	agreement struct {
		Format   int `kqml:",omitempty"`
		Contract Contract
		Accepted time.Time
		Owner    string `kqml:",omitempty"` // Owner is the identity that submitted the contract, if trust is on.
		Proven   bool   `kqml:",omitempty"`
		Key      []byte `kqml:",omitempty"` // Key is the owner's public key, if it has one.

		Trace *tracing.Context `kqml:",omitempty"`
	}
	completion struct {
		Provider kqml.Symbol
		Result   kqml.Value
	}
	ending struct {
		State    kqml.Symbol
		At       time.Time
		Reason   string       `kqml:",omitempty"`
		Failures []TaskStatus `kqml:",omitempty"`
	}
)

// A journal with no store keeps nothing. Its writes return once they are synced.
type journal struct{ store *store.Store }

func taskKey(id kqml.Symbol, index int) string { return string(id) + "/" + strconv.Itoa(index) }

func (j journal) put(bucket, key string, record any) error {
	if j.store == nil {
		return nil
	}
	text, err := kqml.Append(nil, record)
	if err != nil {
		return err
	}
	return j.store.Write(store.Change{Bucket: bucket, Key: key, Value: text})
}

func (j journal) putAgreement(id kqml.Symbol, a agreement) error {
	return j.put(agreements, string(id), a)
}
func (j journal) end(id kqml.Symbol, e ending) error { return j.put(endings, string(id), e) }

func (j journal) complete(id kqml.Symbol, index int, c completion) error {
	return j.put(completions, taskKey(id, index), c)
}

// forget does not wait. If it fails, the contract comes back at the next start, and is
// forgotten again.
func (j journal) forget(id kqml.Symbol, tasks int) {
	if j.store == nil {
		return
	}
	_ = j.store.Queue(func() []store.Change {
		changes := []store.Change{{Bucket: agreements, Key: string(id)}, {Bucket: endings, Key: string(id)}}
		for i := range tasks {
			changes = append(changes, store.Change{Bucket: completions, Key: taskKey(id, i)})
		}
		return changes
	}, func(error) {})
}

// get returns the size of the record, or 0 if there is none.
func (j journal) get(bucket, key string, record any) (size int, err error) {
	text, err := j.store.Get(bucket, key)
	if err != nil || text == nil {
		return 0, err
	}
	value, err := kqml.Parse(string(text))
	if err == nil {
		err = kqml.Unmarshal(value, record)
	}
	if err != nil {
		return 0, fmt.Errorf("%w: %s %s: %w", store.ErrDamaged, bucket, key, err)
	}
	return len(text), nil
}

func (j journal) close() error {
	if j.store == nil {
		return nil
	}
	return j.store.Close()
}
