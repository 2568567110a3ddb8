package wrapper

import (
	"context"
	"iter"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/kqml"
)

type stream int

const (
	stdout stream = iota
	stderr

	maxChunk = 32 << 10
)

var streamNames = [...]kqml.Symbol{stdout: "stdout", stderr: "stderr"}

// An output holds all that a run has written, up to its limit, for any number of readers.
type output struct {
	ref      Ref
	overflow func() // overflow must not block.

	mu      sync.Mutex
	written [len(streamNames)][]byte
	room    int // room is below 0 once the limit has been passed.
	closed  bool
	grown   blocking.Signal
}

type streamWriter struct {
	*output
	stream
}

// Write takes everything, so that the program is ended by its limit and not by a broken pipe.
func (o streamWriter) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.written[o.stream] = append(o.written[o.stream], data[:min(len(data), max(o.room, 0))]...)
	o.room = max(o.room-len(data), -1)
	if o.room < 0 {
		o.overflow()
	}
	o.grown.Raise()
	return len(data), nil
}

func (o *output) close() (overflowed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	o.grown.Raise()
	return o.room < 0
}

// all yields each stream in order, from its start, until the run or ctx has ended.
func (o *output) all(ctx context.Context) iter.Seq[Chunk] {
	return func(yield func(Chunk) bool) {
		var taken [len(streamNames)]int
		for ctx.Err() == nil {
			o.mu.Lock()
			written := o.written
			closed := o.closed
			grown := o.grown.Next()
			o.mu.Unlock()
			for s := range written {
				for data := nextChunk(written[s][taken[s]:], closed); len(data) > 0; data = nextChunk(written[s][taken[s]:], closed) {
					chunk := Chunk{Ref: o.ref, Stream: streamNames[s]}
					chunk.Text, chunk.Bytes = textOrBytes(data)
					taken[s] += len(data)
					if !yield(chunk) {
						return
					}
				}
			}
			if closed {
				return
			}
			select {
			case <-grown:
			case <-ctx.Done():
			}
		}
	}
}

// nextChunk leaves a character that is cut short for later, if more may come.
func nextChunk(data []byte, closed bool) []byte {
	if closed && len(data) <= maxChunk {
		return data
	}
	data = data[:min(len(data), maxChunk)]
	for i := len(data) - 1; i >= max(len(data)-utf8.UTFMax, 0); i-- {
		if utf8.RuneStart(data[i]) && !utf8.FullRune(data[i:]) {
			return data[:i]
		}
	}
	return data
}

func textOrBytes(data []byte) (string, []byte) {
	if utf8.Valid(data) {
		return string(data), nil
	}
	return "", data
}

// result is for a run that has ended.
func (o *output) result() (r yield) {
	var text string
	text, r.Bytes = textOrBytes(o.written[stdout])
	if r.Bytes == nil {
		r.Output = &text
	}
	r.Errors = strings.ToValidUTF8(string(o.written[stderr]), "\uFFFD")
	return r
}
