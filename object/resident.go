package object

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/bondkqml/bond/internal/base/clip"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/envelope"
	"github.com/bondkqml/bond/internal/core/link"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/kqml"
)

// This file declares what the resident answers. The core's Monitor and Finder have the answers.

var (
	localDirectory = NewSubprotocol(observe.LocalDirectory)
	findObject     = Ask[findArgs, kqml.Symbol](localDirectory, observe.Find, Doc("Answers with NAME@EXECUTABLE, or with sorry."))
	locateObject   = Ask[findArgs, struct{}](localDirectory, observe.Locate, Doc("Answers if a message sent here would reach the name, or else with sorry."))

	monitoring = NewSubprotocol(observe.Monitoring, Doc("What the executable is doing. Subscribe to (trace), (steps) or (events) for more."))
)

// AskStatus asks an executable's resident, such as resident@alpha, how the
// executable is doing.
var AskStatus = Ask[struct{}, Status](monitoring, "status", Doc("Gives its counters and rates."))

var (
	askObjects     = Ask[observe.ObjectQuery, observe.Page[observe.Object]](monitoring, "objects", Doc("Lists a page of its objects."))
	askInspection  = Ask[observe.ObjectName, observe.Inspection](monitoring, "inspect", Doc("Gives one object's properties."))
	askLinks       = Ask[observe.Range, observe.Page[observe.Link]](monitoring, "links", Doc("Lists a page of its links."))
	askSlots       = Ask[observe.Range, observe.Page[observe.Slot]](monitoring, "slots", Doc("Lists a page of the questions that wait for answers."))
	askOwed        = Ask[observe.Range, observe.Page[observe.Owed]](monitoring, "owed", Doc("Lists a page of the questions that it has taken and not yet answered."))
	askOperations  = Ask[struct{}, []observe.OperationFigures](monitoring, "operations", Doc("Gives the count, errors and latencies of each operation."))
	askDeadLetters = Ask[struct{}, observe.DeadLetters](monitoring, "dead-letters", Doc("Lists the latest messages that reached nobody."))
)

// The resident is the state of the object that speaks for an executable.
type resident struct {
	exe         *core.Executable
	samples     samples
	counted     link.Traffic // This is what the last status gave.
	inspections inspections
	searches    atomic.Int32 // This counts those that are under way for locateObject.
}

func newResidentKind(m *core.Monitor, more []Option) (*Kind, error) {
	options := []Option{
		Unlisted(),
		Handle(findObject, (*resident).find),
		HandleLater(locateObject, (*resident).locate),
		Handle(AskStatus, (*resident).status),
		HandleFunc(askObjects, m.Objects),
		HandleLater(askInspection, (*resident).inspect),
		HandleFunc(askLinks, m.Links),
		HandleFunc(askSlots, m.Slots),
		HandleFunc(askOwed, m.Owed),
		HandleFunc(askOperations, m.Operations),
		HandleFunc(askDeadLetters, m.LatestDeadLetters),
		Default((*resident).stream),
	}
	return NewKind(observe.Resident, append(options, more...)...)
}

type findArgs struct {
	Name string `kqml:",required"`
}

func (r *resident) find(_ context.Context, args findArgs) (kqml.Symbol, error) {
	address, err := r.exe.Finder().AnswerFind(args.Name)
	return kqml.Symbol(address), err
}

// maxSearches bounds the questions that wait for the directory.
const maxSearches = 4096

// locate searches outside the resident, as the directory may put a question to that.
func (r *resident) locate(_ context.Context, args findArgs, reply Reply[struct{}]) error {
	if r.searches.Load() >= maxSearches {
		return ErrBusy.errorf("%s is busy: its limit is %d searches at once", r.exe.Name(), maxSearches)
	}
	r.searches.Add(1)
	r.exe.Go(func(ctx context.Context) {
		defer r.searches.Add(-1)
		err := r.exe.Finder().Reaches(ctx, args.Name)
		switch {
		case errors.Is(err, ErrUnknownReceiver):
			reply.Fail(ErrSorry.errorf("%s reaches nothing named %s", r.exe.Name(), clip.Text(args.Name, 80)))
		case err != nil:
			reply.Fail(err)
		default:
			_ = reply.Send(struct{}{}) // The asker may have gone.
		}
	})
	return nil
}

// stream serves the three subscriptions, which unlike declared events have a queue
// for each subscriber.
func (r *resident) stream(_ context.Context, given *Request) error {
	request := given.core()
	env := request.Envelope()
	name := env.Content.At(0)
	switch subscribes := env.Verb == envelope.Subscribe && env.Within(monitoring.name); {
	case subscribes && name.Is("trace"):
		return r.exe.Monitor().ServeTrace(request)
	case subscribes && name.Is("steps"):
		return r.exe.Monitor().ServeSteps(request)
	case subscribes && name.Is("events"):
		return r.exe.Monitor().ServeEvents(request)
	}
	request.Unclaimed(objectOf(request).class().explain(request, name))
	return nil
}
