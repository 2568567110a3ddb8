package directory

import (
	"context"

	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/object"
)

// answerExecutables serves a question that monitors put again and again. So it sends no
// message of its own where the list is at hand, and none for a monitor that could only
// become a dead letter.
func (d *Directory) answerExecutables(ctx context.Context, none struct{}, reply object.Reply[[]Member]) error {
	if d.listMembers != nil {
		return later(d, reply, func(ctx context.Context) ([]Member, error) { return d.listMembers(ctx, none) })
	}
	link := d.claims.centralLink()
	connected := link != nil && link.Context().Err() == nil
	if !connected && observe.IsPoller(object.Caller(ctx).Name()) {
		return fault.Errorf(object.ErrUnreachable, "%s has no link to the central directory", d.exe.Name())
	}
	return later(d, reply, func(ctx context.Context) ([]Member, error) { return askCentral(ctx, d, Executables, none) })
}
