package monitor

import (
	"maps"
	"sync"

	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/kqml"
)

const keptDeadLetters = 100

// DeadLetters counts the messages that reached no handler and no slot, and keeps the latest. The
// zero value is ready to use.
type DeadLetters struct {
	mu     sync.Mutex
	total  int64
	counts map[kqml.Symbol]int64
	latest [keptDeadLetters]observe.DeadLetter
}

// Record adds one.
func (d *DeadLetters) Record(letter observe.DeadLetter) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.counts == nil {
		d.counts = map[kqml.Symbol]int64{}
	}
	d.latest[d.total%keptDeadLetters] = letter
	d.total++
	d.counts[letter.Code]++
}

// Total returns how many there have been.
func (d *DeadLetters) Total() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.total
}

// Latest returns the counts, and the letters as they were recorded, with any secrets in them.
func (d *DeadLetters) Latest() observe.DeadLetters {
	d.mu.Lock()
	defer d.mu.Unlock()
	all := observe.DeadLetters{Counts: maps.Clone(d.counts)}
	for i := max(0, d.total-keptDeadLetters); i < d.total; i++ {
		all.Items = append(all.Items, d.latest[i%keptDeadLetters])
	}
	return all
}
