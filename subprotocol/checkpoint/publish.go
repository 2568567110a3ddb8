package checkpoint

import (
	"context"
	"strings"

	"github.com/bondkqml/bond/internal/core/names"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/eventwire"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// Publish publishes an event, (type :key value ...), as part of the changes of a durable object's running
// handler. It is a [Post] to the executable's dispatcher: if the changes are undone, so is the event.
// Once they are stored, it is published once, whatever crashes, after the object's earlier events.
//
// If the executable is no dispatcher, the error is [object.ErrFailed], and says so. A dispatcher that keeps
// no data forgets at a restart which events it has had.
func Publish(ctx context.Context, event kqml.Value) error {
	e, err := runningEntry(ctx, "publish")
	if err != nil {
		return err
	}
	if err := dispatch.CheckEvent(event); err != nil {
		return err
	}
	dispatcher, err := e.dispatcherAddress()
	if err != nil {
		return err
	}
	m, err := eventwire.Publish.Message(eventwire.Publication{Events: kqml.List(event)})
	if err != nil {
		return err
	}
	to := inside.Executable(e.store.exe).Finder().Lazy(dispatcher)
	return PostMessage(ctx, (*object.Shadow)(to), m)
}

// dispatcherAddress returns where the object's next event goes. After a move that is still the old
// dispatcher while any event waits for it, so that the new one does not overtake those.
func (e *entry) dispatcherAddress() (string, error) {
	for _, box := range e.currentAgenda().Outboxes {
		if name, _ := names.Split(box.Receiver); strings.EqualFold(name, dispatch.Name) {
			return box.Receiver, nil
		}
	}
	exe := e.store.exe
	if o := exe.Object(dispatch.Name); o != nil {
		if dispatcher, ok := o.State().(eventwire.PostTaker); ok {
			return dispatcher.PostAddress(), nil
		}
	}
	return "", fault.Errorf(object.ErrFailed,
		"%s cannot publish, because %s is no dispatcher: start it with --dispatcher, or call pubsub.Host", e.object.Name(), exe.Name())
}
