package core

import (
	"context"

	"github.com/bondkqml/bond/internal/core/once"
)

// KeyOfJob returns the idempotency key of the message that a handler has been given, or the zero Key.
// It is for an object that is not durable, and stores by its own means what it has carried out.
func KeyOfJob(ctx context.Context) once.Key {
	if j := JobOf(ctx); j != nil {
		if r, ok := j.Work.(*Request); ok && r.key != nil {
			return r.key.key
		}
	}
	return once.Key{}
}
