package object

import (
	"context"

	"github.com/bondkqml/bond/internal/observe"
	"github.com/bondkqml/bond/kqml"
)

var (
	localDirectory = NewSubprotocol("local-directory")
	findObject     = Ask[findArgs, kqml.Symbol](localDirectory, "find", Doc("Answers with NAME@EXECUTABLE, or with sorry."))

	monitoring = NewSubprotocol("monitoring", Doc("What the executable is doing. Subscribe to (trace) or (events) for more."))
)

// AskStatus asks an executable's resident, such as resident@alpha, how the
// executable is doing.
var AskStatus = Ask[struct{}, Status](monitoring, "status", Doc("Gives its counters and rates."))

var (
	askObjects     = Ask[observe.ObjectQuery, observe.Page[observe.Object]](monitoring, "objects", Doc("Lists a page of its objects."))
	askInspection  = Ask[observe.ObjectName, observe.Inspection](monitoring, "inspect", Doc("Gives one object's properties."))
	askLinks       = Ask[observe.Range, observe.Page[observe.Link]](monitoring, "links", Doc("Lists a page of its links."))
	askSlots       = Ask[observe.Range, observe.Page[observe.Slot]](monitoring, "slots", Doc("Lists a page of the questions that wait for answers."))
	askDeadLetters = Ask[struct{}, observe.DeadLetters](monitoring, "dead-letters", Doc("Lists the latest messages that reached nobody."))
)

// The resident is the state of the object that speaks for an executable.
type resident struct {
	exe         *Executable
	samples     samples
	inspections inspections
}

func (e *Executable) addResident(more []Option) error {
	kind, err := NewKind(observe.Resident, append([]Option{
		Unlisted(),
		Handle(findObject, (*resident).find),
		Handle(AskStatus, (*resident).status),
		Handle(askObjects, (*resident).objects),
		HandleLater(askInspection, (*resident).inspect),
		Handle(askLinks, (*resident).links),
		Handle(askSlots, (*resident).slots),
		Handle(askDeadLetters, (*resident).deadLetters),
		Default((*resident).stream),
	}, more...)...)
	if err == nil {
		e.resident, err = e.Add(observe.Resident, kind, &resident{exe: e})
	}
	return err
}

type findArgs struct {
	Name string `kqml:",required"`
}

func (r *resident) find(_ context.Context, args findArgs) (kqml.Symbol, error) {
	lapsed := r.exe.lapsed() // first, as a new lease may lack the name
	found := r.exe.locateHere(args.Name)
	if lapsed && found != nil && (found.object == nil || !found.object.class.kind.unlisted) {
		return "", r.exe.lapsedError(args.Name)
	}
	if o := r.exe.lookup(args.Name); found == nil && o != nil && o.movedTo() != nil {
		return kqml.Symbol(o.movedTo().name), nil
	} else if found == nil {
		return "", ErrSorry.errorf("%s has no object named %s", r.exe.name, clip(args.Name, 80))
	}
	return kqml.Symbol(found.name() + "@" + r.exe.name), nil
}

// stream serves the two subscriptions, which unlike declared events have a queue
// for each subscriber.
func (r *resident) stream(_ context.Context, request *Request) error {
	name := request.content.At(0)
	switch subscribes := request.verb == verbSubscribe && request.within(monitoring.name); {
	case subscribes && name.Is("trace"):
		return r.exe.startTrace(request)
	case subscribes && name.Is("events"):
		return r.exe.startEvents(request)
	}
	r.exe.unclaimed(request, request.job.object.class.explain(request, name))
	return nil
}
