package frame_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/bondkqml/bond/internal/syntax/frame"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

// scan returns where the messages end, if text comes in pieces of a size.
func scan(text string, size int) (ends []int, deepest int) {
	var s frame.Scanner
	at := 0
	for piece := range slices.Chunk([]byte(text), size) {
		for len(piece) > 0 {
			n, ended := s.Scan(piece)
			at, piece = at+n, piece[n:]
			if ended {
				ends = append(ends, at)
			}
		}
	}
	return ends, s.Deepest()
}

// Messages end in the same places however the text is cut, and where the parser says.
func FuzzScanner(f *testing.F) {
	for _, seed := range []string{`(a :b "c)\\" :d |e\|)|)`, `(a :b #3"é)" :c (d#1 #0"))`, `(a #\( #\")`, `(a)) (b :c #99999999999999999999"`} {
		f.Add(seed, uint8(0))
	}
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		whole, deepest := scan(text, len(text)+1)
		split, splitDeepest := scan(text, int(size)+1)
		is.Equal(t, split, whole)
		is.Equal(t, splitDeepest, deepest)
		var envelope frame.Envelope
		if n, ended := envelope.Scan([]byte(text)); ended || len(whole) > 0 {
			is.Equal(t, n, whole[0])
		}
		if _, err := kqml.ParseMessage(text); err == nil {
			is.Equal(t, whole, []int{strings.LastIndexByte(text, ')') + 1})
		}
	})
}
