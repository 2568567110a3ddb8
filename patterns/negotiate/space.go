package negotiate

import (
	"slices"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/patterns/tuplespace"
)

// This file has the facilitator's writes to the space.

// count says how often a win condition is there.
func (f *Facilitator) count(entry kqml.Value) int {
	return len(slices.DeleteFunc(f.space.All(template("win-condition", f.topic)), func(other kqml.Value) bool { return other != entry }))
}

func (f *Facilitator) remove(entry kqml.Value) {
	// Taking cannot fail.
	_ = f.write(func(tx *tuplespace.Tx) error {
		tx.TakeFunc(template(entry.At(0).Text(), f.topic), func(other kqml.Value) bool { return other == entry })
		return nil
	})
}

// replace puts an entry in place of all the topic's of its type.
func (f *Facilitator) replace(head string, entry any) error {
	return f.write(func(tx *tuplespace.Tx) error {
		f.takeAll(tx, head)
		return tx.Put(entry)
	})
}

func (f *Facilitator) takeAll(tx *tuplespace.Tx, heads ...string) {
	for _, head := range heads {
		for range tx.All(template(head, f.topic)) {
			tx.Take(template(head, f.topic))
		}
	}
}

func (f *Facilitator) write(change func(*tuplespace.Tx) error) error {
	err := f.space.Update(change)
	if err != nil {
		f.logger.Error("the facilitator cannot write to its space", "error", err)
	}
	return err
}
