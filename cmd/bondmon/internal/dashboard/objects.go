package dashboard

import (
	"context"
	"errors"
	"time"

	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file has the calls with which the page looks at an object and talks to it.

const noReceiverWarning = "This message has no :receiver. If the executable has a facilitator, " +
	"only agents that have subscribed to such messages get it, and no reply may ever come."

// An inspection tells an object that does not exist from one that could not be asked about.
type inspection struct {
	observe.Inspection
	Missing bool `json:"missing,omitempty"`
}

func (d *dashboard) inspect(ctx context.Context, c call) (inspection, error) {
	found, err := d.fleet.Inspect(ctx, c.Executable, c.Object)
	if errors.Is(err, object.ErrSorry) {
		return inspection{Missing: true}, nil
	}
	return inspection{Inspection: found}, err
}

// A warning comes before the replies to a message that may get none.
type warning struct {
	Warning string `json:"warning"`
}

type reply struct {
	Verb   string        `json:"verb"`
	Pretty string        `json:"pretty"`
	Took   time.Duration `json:"took_ns"`
}

func (d *dashboard) send(ctx context.Context, c call, yield func(any) error) error {
	m, err := kqml.ParseMessage(c.Text)
	if err != nil {
		return err
	}
	if m.Get(kqml.Receiver).IsZero() {
		if err := yield(warning{noReceiverWarning}); err != nil {
			return err
		}
	}
	sent := time.Now()
	return d.fleet.Send(ctx, c.Executable, m, func(answer kqml.Message) {
		_ = yield(reply{Verb: answer.Verb(), Pretty: answer.Pretty(), Took: time.Since(sent)}) // A failure ends ctx.
	})
}
