package dispatch_test

import (
	"strings"
	"testing"

	"github.com/bondkqml/bond/internal/core/tracing"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

func TestADispatcherOfVersion1IsSentNoTraces(t *testing.T) {
	batch := dispatch.BatchOf(kqml.MustParse("(tick)"), tracing.Context{Parent: tracing.NewUnsampled()})
	chunk := &dispatch.Chunk{Count: 1, Events: kqml.List(batch.Events...), Traces: batch.Traces}
	entries := []dispatch.Entry{{Chunk: chunk}}
	for _, m := range []dispatch.Message{
		{Carry: &dispatch.Carry{Chunk: chunk}},
		{Replay: &dispatch.Replay{Chunks: []*dispatch.Chunk{chunk}}},
		{Piece: &dispatch.Piece{Entries: entries}},
		{Piece: &dispatch.Piece{Entries: entries, State: &dispatch.State{}}},
	} {
		old, _ := m.ForVersion1()
		text := is.Must(kqml.Marshal(old)).String()
		if strings.Contains(text, ":traces") || !strings.Contains(text, "(tick)") {
			t.Errorf("it is sent %s", text)
		}
		if text := is.Must(kqml.Marshal(m)).String(); !strings.Contains(text, ":traces") {
			t.Errorf("the others are left with %s", text)
		}
	}
}
