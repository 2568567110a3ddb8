package directory

import (
	"context"

	"github.com/bondkqml/bond/internal/core/storednames"
)

// This file passes on what the executable's store says about its names.

func (d locator) Attach(s storednames.Store) {
	d.store.Store(&s)
	if d.stored != nil {
		d.stored.Attach(s)
	}
}

func (d locator) Reserve(ctx context.Context, name string) error {
	if d.stored == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, d.exe.Limits().Wait)
	defer cancel()
	return d.stored.Reserve(ctx, name)
}

func (d locator) Changed(name, from string) {
	if d.stored != nil {
		d.stored.Changed(name, from)
	}
}

func (d locator) Flush(ctx context.Context) {
	if d.stored != nil {
		d.stored.Flush(ctx)
	}
}

var _ storednames.Placer = locator{}

// Places reports whether other executables share the directory, which then chooses where each
// object of a family is made.
func (d locator) Places() bool { return d.claims != nil || d.registry != nil }
