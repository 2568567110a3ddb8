package kqml

import "strings"

// blockSize is the most memory that a short string which was unmarshalled may keep alive.
const blockSize = 1 << 10

// A stringKeeper gives the strings that are read from one text a place to stay. Pointing into the text
// costs nothing, but keeps all of it alive. So the short strings of a long text are copied, and to save
// allocations they share blocks.
type stringKeeper struct {
	sourceSize int
	block      []byte // Bytes are only ever added to this, so strings may point into it.
}

// keep returns s, which is part of the text, or a copy.
func (k *stringKeeper) keep(s string) string {
	isMostOfAHugeText := len(s) > busyBuffer && len(s) > k.sourceSize/2
	if k.sourceSize <= blockSize || isMostOfAHugeText {
		return s
	}
	if len(s) > blockSize/4 || s == "" {
		return strings.Clone(s)
	}
	if len(s) > cap(k.block)-len(k.block) {
		k.block = make([]byte, 0, min(blockSize, k.sourceSize/2))
	}
	start := len(k.block)
	k.block = append(k.block, s...)
	return view(k.block[start:])
}

// keepText is keep for the characters of a string or a word.
func (k *stringKeeper) keepText(v Value) string {
	text := v.Text()
	isCopy := len(text) < len(v.text)-len(`""`) // Only undoing escapes makes it that short.
	if isCopy {
		return text
	}
	return k.keep(text)
}
