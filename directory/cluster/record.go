package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/kqml"
)

// recordFormat is the version of a stored object's record. Version 1 has no version number and
// no checksum. Its programs read version 2, as they ignore both.
const recordFormat = 2

// An ownerHeader says whose a stored object is.
type ownerHeader struct {
	holder
	// Heir may take the object over although the holder lives.
	Heir kqml.Symbol `kqml:",omitempty"`
}

// A recordHeader is the first line of a record. The store's own bytes follow.
type recordHeader struct {
	ownerHeader
	Format   int    `kqml:",omitempty"`
	Checksum string `kqml:",omitempty"`
}

// record returns what the bucket keeps for a value that t holds.
func (t ownerHeader) record(key string, value []byte) []byte {
	header := recordHeader{ownerHeader: t, Format: recordFormat, Checksum: t.checksum(key, value)}
	return slices.Concat(encode(header), []byte("\n"), value)
}

// checksum covers the key too, so that one object's record does not pass for another's.
func (t ownerHeader) checksum(key string, value []byte) string {
	sum := crc32.ChecksumIEEE(fmt.Appendf(nil, "%s %s %s %d %s\n", key, t.Executable, t.Run, t.Term, t.Heir))
	return fmt.Sprintf("%08x", crc32.Update(sum, crc32.IEEETable, value))
}

// parseRecord undoes record. Its error is [store.ErrDamaged] or [store.ErrNewer].
func parseRecord(key string, record []byte) (ownerHeader, []byte, error) {
	damaged := func(cause string) (ownerHeader, []byte, error) {
		return ownerHeader{}, nil, fault.Errorf(store.ErrDamaged, "the record of %.80s in JetStream is damaged: %s", key, cause)
	}
	line, value, hasValue := bytes.Cut(record, []byte("\n"))
	var header recordHeader
	if err := decode(line, &header); err != nil {
		return damaged("its first line cannot be read")
	}
	isFormat1 := header.Format == 0 && header.Checksum == ""
	switch {
	case header.Format > recordFormat:
		return ownerHeader{}, nil, fault.Errorf(store.ErrNewer, "the record of %.80s has format %d, and this program knows only %d", key, header.Format, recordFormat)
	case !hasValue || header.Executable == "" || header.Run == "":
		return damaged("it is incomplete")
	case isFormat1:
	case header.Format != recordFormat:
		return damaged("it has no version")
	case header.Checksum != header.checksum(key, value):
		return damaged("its checksum does not match")
	}
	return header.ownerHeader, value, nil
}

// isUnreadable reports whether err says that there is a record, which this program cannot read.
func isUnreadable(err error) bool {
	return errors.Is(err, store.ErrDamaged) || errors.Is(err, store.ErrNewer)
}
