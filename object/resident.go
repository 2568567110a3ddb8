package object

import (
	"context"
	"time"

	"github.com/bondkqml/bond/kqml"
)

// residentName is the object that speaks for each executable.
const residentName = "resident"

var (
	localDirectory = NewSubprotocol("local-directory")
	findObject     = Ask[findArgs, kqml.Symbol](localDirectory, "find")

	monitoring = NewSubprotocol("monitoring")
	// AskStatus asks an executable's resident, such as resident@alpha, how the
	// executable is doing.
	AskStatus = Ask[struct{}, Status](monitoring, "status")
)

type findArgs struct {
	Name string `kqml:",required"`
}

// Status describes an executable at one moment.
type Status struct {
	Name        kqml.Symbol
	Uptime      time.Duration
	Objects     int
	Links       int
	Slots       int   // waiting slots that are open
	Buffered    int64 // bytes counted toward Limits.Memory
	DeadLetters int64 // messages that reached no handler and no slot
	TakeOvers   int64 // times that a slow handler lost the messaging goroutine
}

func (e *Executable) addResident() error {
	kind, err := NewKind(residentName, Unlisted(),
		HandleFunc(findObject, e.findObject),
		HandleFunc(AskStatus, func(context.Context, struct{}) (Status, error) { return e.status(), nil }))
	if err == nil {
		_, err = e.Add(residentName, kind, nil)
	}
	return err
}

func (e *Executable) findObject(_ context.Context, args findArgs) (kqml.Symbol, error) {
	r := e.locateHere(args.Name)
	if r == nil {
		return "", ErrSorry.errorf("%s has no object named %s", e.name, clip(args.Name, 80))
	}
	return kqml.Symbol(r.name() + "@" + e.name), nil
}

func (e *Executable) status() Status {
	s := Status{
		Name:        kqml.Symbol(e.name),
		Uptime:      e.now(),
		Links:       len(e.currentLinks()),
		Buffered:    e.memory.used.Load(),
		DeadLetters: e.deadLetters.Load(),
	}
	e.names.mu.RLock()
	s.Objects = len(e.names.objects)
	e.names.mu.RUnlock()
	e.waiting.mu.Lock()
	s.Slots = e.waiting.count
	e.waiting.mu.Unlock()
	e.scheduler.mu.Lock()
	s.TakeOvers = e.scheduler.takeOvers
	e.scheduler.mu.Unlock()
	return s
}
