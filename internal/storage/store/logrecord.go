package store

import (
	"bytes"
	"encoding/binary"
	"slices"
)

const headerSize = stampSize + 8

func blocks(size int) int { return (size + blockSize - 1) / blockSize * blockSize }

// appendChanges writes three fields for each. A field is its length and its bytes, or the length -1 for nil.
func appendChanges(data []byte, changes []Change) []byte {
	size := 0
	for _, c := range changes {
		size += len(c.Bucket) + len(c.Key) + len(c.Value) + 3*binary.MaxVarintLen16
	}
	data = slices.Grow(data, size)
	for _, c := range changes {
		for _, field := range [...][]byte{[]byte(c.Bucket), []byte(c.Key), c.Value} {
			length := int64(len(field))
			if field == nil {
				length = -1
			}
			data = append(binary.AppendVarint(data, length), field...)
		}
	}
	return data
}

func decodeChanges(data []byte) (changes []Change, isWhole bool) {
	for len(data) > 0 {
		var fields [3][]byte
		for i := range fields {
			length, n := binary.Varint(data)
			if n <= 0 || length > int64(len(data)-n) {
				return nil, false
			}
			data = data[n:]
			if length >= 0 {
				fields[i] = data[:length:length]
				data = data[length:]
			}
		}
		changes = append(changes, Change{Bucket: string(fields[0]), Key: string(fields[1]), Value: fields[2]})
	}
	return changes, true
}

func (l *logged) encode(changes []Change) []byte {
	record := append(make([]byte, 0, blockSize), l.stamp...)[:headerSize]
	record = appendChanges(record, changes)
	body := record[headerSize:]
	binary.BigEndian.PutUint32(record[stampSize:], uint32(len(body)))
	binary.BigEndian.PutUint32(record[stampSize+4:], checksum(l.stamp, body))
	return append(record, make([]byte, blocks(len(record))-len(record))...)
}

// decode returns a size of 0 unless data starts with a whole record.
func (l *logged) decode(data []byte) (changes []Change, size int) {
	length := int64(binary.BigEndian.Uint32(data[stampSize:]))
	if !bytes.HasPrefix(data, l.stamp) || length > int64(len(data)-headerSize) {
		return nil, 0
	}
	body := data[headerSize:][:length]
	if checksum(l.stamp, body) != binary.BigEndian.Uint32(data[stampSize+4:]) {
		return nil, 0
	}
	changes, isWhole := decodeChanges(body)
	if !isWhole {
		return nil, 0
	}
	return changes, blocks(headerSize + int(length))
}

// isOneBitOff reports whether data starts with a record that is whole but for one bit. A torn
// write leaves out whole sectors, so it hardly ever looks like that.
func (l *logged) isOneBitOff(data []byte) bool {
	data = bytes.Clone(data)
	for bit := range headerSize * 8 {
		flipBit(data, bit)
		if changes, _ := l.decode(data); len(changes) > 0 {
			return true
		}
		flipBit(data, bit)
	}
	length := int64(binary.BigEndian.Uint32(data[stampSize:]))
	if !bytes.HasPrefix(data, l.stamp) || length == 0 || length > int64(len(data)-headerSize) {
		return false
	}
	_, found := wrongBit(l.stamp, data[headerSize:][:length], binary.BigEndian.Uint32(data[stampSize+4:]))
	return found
}
