package store

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/bits"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksum covers the key too, so that a value in the wrong place is noticed.
func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)
}

// withChecksum returns a value as the file stores it.
func withChecksum(key, value []byte) []byte {
	stored := append(make([]byte, 0, len(value)+crc32.Size), value...)
	return binary.BigEndian.AppendUint32(stored, checksum(key, value))
}

// verified returns the value in what the file stores, if that is sound and belongs to the key.
func verified(key, stored []byte) (value []byte, ok bool) {
	end := len(stored) - crc32.Size
	if end < 0 || binary.BigEndian.Uint32(stored[end:]) != checksum(key, stored[:end]) {
		return nil, false
	}
	return stored[:end], true
}

// originalKey returns the key under which a record was written. That is known if the record
// is sound, or has just one wrong bit.
func originalKey(key, stored []byte) (original []byte, known bool) {
	if _, ok := verified(key, stored); ok {
		return key, true
	}
	end := len(stored) - crc32.Size
	if end < 0 {
		return key, false
	}
	bit, found := wrongBit(key, stored[:end], binary.BigEndian.Uint32(stored[end:]))
	if found && bit < len(key)*8 {
		key = bytes.Clone(key)
		flipBit(key, bit)
	}
	return key, found
}

// wrongBit finds the one bit that keeps a checksum from matching. Bits are counted through the
// key and then the value. A wrong bit in the checksum itself is given as the one after those.
func wrongBit(key, value []byte, sum uint32) (bit int, found bool) {
	size := (len(key) + len(value)) * 8
	difference := sum ^ checksum(key, value)
	if bits.OnesCount32(difference) == 1 {
		return size, true
	}
	// What a flipped bit does to a CRC depends only on its distance from the end.
	effect := uint32(1)
	for bit := size - 1; bit >= 0; bit-- {
		effect = effect>>1 ^ (effect&1)*crc32.Castagnoli
		if effect == difference {
			return bit, true
		}
	}
	return 0, false
}

func flipBit(data []byte, bit int) { data[bit/8] ^= 1 << (bit % 8) }
