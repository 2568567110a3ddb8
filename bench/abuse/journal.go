//go:build linux

package main

import (
	"context"
	"fmt"
	"time"

	"github.com/bondkqml/bond/object"
)

// A journal is a durable list that only grows. It is the object whose histories are checked,
// because its last state shows which of the failed calls took effect, and in what order.
type journal struct {
	Entries []int64 `kqml:"entries"`
}

var (
	journaling  = object.NewSubprotocol("journaling")
	appendEntry = object.Achieve[appendArgs, receipt](journaling, "append")
	readDigest  = object.Ask[struct{}, digest](journaling, "digest")
	journalKind = must(object.NewKind("journal",
		object.Handle(appendEntry, (*journal).append), object.Handle(readDigest, (*journal).digest)))
)

type appendArgs struct{ Entry int64 }

// A receipt gives a journal's digest just after an append, and the executable that had the journal.
type receipt struct {
	Digest digest
	Holder string
}

func (j *journal) append(ctx context.Context, a appendArgs) (receipt, error) {
	j.Entries = append(j.Entries, a.Entry)
	return receipt{digestOf(j.Entries), object.Self(ctx).Executable().Name()}, nil
}

func (j *journal) digest(context.Context, struct{}) (digest, error) {
	return digestOf(j.Entries), nil
}

// A digest stands for a list of entries, so that answers stay short.
type digest struct{ Length, Hash int64 }

// with returns the digest of the list with one more entry.
func (d digest) with(entry int64) digest {
	const fnvPrime = 1099511628211
	return digest{Length: d.Length + 1, Hash: (d.Hash ^ entry) * fnvPrime}
}

func digestOf(entries []int64) digest {
	var d digest
	for _, entry := range entries {
		d = d.with(entry)
	}
	return d
}

// journalLife is how long the callers use one journal before they go on to the next. It keeps each
// history small enough to be decided, however long the soak is.
const journalLife = time.Minute

// journalsEach returns how many journals each server must have for the whole soak.
func journalsEach() int { return int(*soakTime/journalLife) + 2 }

func journalName(server string, i int) string { return fmt.Sprintf("%s-journal-%d", server, i) }
