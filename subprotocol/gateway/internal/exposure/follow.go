package exposure

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"

	"github.com/bondkqml/bond/internal/core/slots"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// follow returns once a subscription is accepted, and that lasts until ctx ends. It yields [object.ErrGap]
// where news has been missed, and then goes on. But a subscription is renewed with the executable's own
// rights, so for a caller who has fewer it ends there.
func (t *Target) follow(ctx context.Context, caller Caller, m kqml.Message, show func(kqml.Value) (json.RawMessage, error)) (iter.Seq2[json.RawMessage, error], error) {
	to := inside.Shadow(t.shadow)
	ctx = caller.onBehalf(ctx, t.catalog.exe)
	slot, err := to.Subscribe(ctx, m)
	if err != nil {
		return nil, fault.From(err)
	}
	return func(yield func(json.RawMessage, error) bool) {
		defer slot.Close()
		for more := true; more; {
			var a slots.Answer
			a, more = slot.Next(ctx)
			var shown json.RawMessage
			err := fault.From(a.Err)
			if err == nil {
				shown, err = show(a.Content)
			}
			if errors.Is(err, io.EOF) {
				return
			}
			if (shown != nil || err != nil) && !yield(shown, err) {
				return
			}
			if err != nil && (caller.IsLimited() || !errors.Is(err, object.ErrGap)) {
				return
			}
		}
	}, nil
}
