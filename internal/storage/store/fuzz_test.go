package store

import (
	"encoding/binary"
	"testing"

	"github.com/bondkqml/bond/internal/testing/is"
)

// A record of the log is refused or reads back, even if it is wrong beneath a checksum that
// fits. The test is inside the package because a log on disk takes 2 MiB and a sync.
func FuzzLogRecord(f *testing.F) {
	l := &logged{stamp: []byte("0123456789abcdef")}
	record := l.encode([]Change{{Bucket: "b", Key: "k", Value: []byte("v")}, {Bucket: "b", Key: "gone"}})
	f.Add(record[headerSize:][:binary.BigEndian.Uint32(record[stampSize:])])
	f.Add([]byte("\x7e"))                                         // a field longer than the record
	f.Add([]byte("\x80"))                                         // a length that never ends
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01")) // and one that overflows
	f.Fuzz(func(t *testing.T, body []byte) {
		record := binary.BigEndian.AppendUint32(l.stamp[:stampSize:stampSize], uint32(len(body)))
		record = append(binary.BigEndian.AppendUint32(record, checksum(l.stamp, body)), body...)
		if changes, size := l.decode(record); size > 0 {
			again, _ := l.decode(l.encode(changes))
			is.Equal(t, again, changes)
		}
		record[len(record)-1]++
		_, size := l.decode(record)
		is.Equal(t, size, 0)
	})
}
