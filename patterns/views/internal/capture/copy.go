package capture

import (
	"hash/maphash"

	"github.com/bondkqml/bond/kqml"
)

// A checksum stands for a set of rows with their keys, in any order. It lets a table be compared
// with its copy while the copy goes on changing.
type checksum uint64

var checksumSeed = maphash.MakeSeed()

func checksumOf(key string, cells kqml.Value) checksum {
	return checksum(maphash.Comparable(checksumSeed, [2]string{key, cells.String()}))
}

// A keyedCopy holds a SQLite table's rows, so that a noted key tells which row has gone.
type keyedCopy struct {
	rows map[string]kqml.Value
	sum  checksum
}

// set gives the key a row, or none if it is not present, and adds the difference to the batch.
func (c *keyedCopy) set(b *Batch, key string, present bool, cells kqml.Value) {
	before, known := c.rows[key]
	if present && before == cells {
		return
	}
	if known {
		delete(c.rows, key)
		c.sum -= checksumOf(key, before)
		b.Deleted = append(b.Deleted, before)
	}
	if present {
		c.rows[key] = cells
		c.sum += checksumOf(key, cells)
		b.Inserted = append(b.Inserted, cells)
	}
}
