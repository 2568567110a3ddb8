package core

import (
	"context"
	"strings"
	"sync"

	"github.com/bondkqml/bond/internal/base/clip"
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/internal/core/names"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/core/slots"
	"github.com/bondkqml/bond/kqml"
)

// This file asks the residents at the other ends of links for a name, and gives this executable's
// answers to theirs.

// A finding is one executable's answer. It is the zero value if that has no such name.
type finding struct {
	route *route
	err   error

	// indirect says that the executable would pass messages on to another.
	indirect bool
}

// askPeers asks all linked executables at once, and takes the first that has the name itself.
func (f *Finder) askPeers(ctx context.Context, name string) (*route, error) {
	questions := f.peerQuestions(name)
	findings := make(chan finding, len(questions))
	ctx, cancel := context.WithCancel(ctx)
	var asking sync.WaitGroup
	defer asking.Wait()
	defer cancel()
	for _, ask := range questions {
		asking.Go(func() { findings <- ask(ctx) })
	}
	var doubt error
	var indirect *route
	for range questions {
		found := <-findings
		switch {
		case found.err != nil && !failure.Is(doubt, failure.Denied):
			doubt = found.err
		case found.route != nil && !found.indirect:
			return found.route, nil
		case found.route != nil:
			indirect = found.route
		}
	}
	if indirect != nil {
		return indirect, nil
	}
	if doubt != nil {
		return nil, doubt
	}
	return nil, failure.UnknownReceiver.Errorf("unknown receiver: %s (no object of that name in %s or any executable linked with it)", clip.Text(name, 80), f.exe.name)
}

// peerQuestions returns a function for each executable that is to be asked.
func (f *Finder) peerQuestions(name string) (questions []func(context.Context) finding) {
	for _, c := range f.exe.connector.allConnections() {
		questions = append(questions, func(ctx context.Context) finding { return f.askServer(ctx, c, name) })
	}
	for _, l := range f.exe.Links() {
		if l.dialledIn() && l.Peer() != "" {
			questions = append(questions, func(ctx context.Context) finding { return f.askClient(ctx, l, name) })
		}
	}
	return questions
}

// askClient asks an executable that has dialled in. Where there is a directory, that says who hosts
// objects, so a mere client that leaves or is silent casts no doubt on its answer.
func (f *Finder) askClient(ctx context.Context, l *Link, name string) finding {
	found := askForOwn(ctx, l, name)
	if f.directory() != nil && !failure.Is(found.err, failure.Denied) {
		found.err = nil
	}
	return found
}

// askServer asks the other end of a connection for a name of its own, and then for one that it can reach.
func (f *Finder) askServer(ctx context.Context, c *Connection, name string) finding {
	l, err := c.peer(ctx)
	if l == nil {
		return finding{err: err}
	}
	found := askForOwn(ctx, l, name)
	if found.route != nil || found.err != nil {
		return found
	}
	if d := f.directory(); d != nil && d.SearchesThrough(l) {
		return found
	}
	r := l.route(name)
	_, err = f.askResident(ctx, l.Shadow(observe.Resident), observe.Locate, name)
	switch {
	case failure.Is(err, failure.Sorry) || failure.Is(err, failure.UnknownOperation):
		return finding{}
	case err != nil:
		return finding{err: err}
	}
	return finding{route: r, indirect: true}
}

// askForOwn asks the peer on l for a name of its own.
func askForOwn(ctx context.Context, l *Link, name string) finding {
	if _, host := names.Split(name); host != "" && !strings.EqualFold(host, l.Peer()) {
		return finding{}
	}
	r := l.route(name)
	address, err := l.Find(ctx, name)
	if failure.Is(err, failure.Sorry) {
		return finding{}
	}
	if err != nil {
		return finding{err: err}
	}
	if _, host := names.Split(address); !strings.EqualFold(host, l.Peer()) { // The object has left it.
		r.receiver = kqml.Word(address).String()
		return finding{route: r, indirect: true}
	}
	return finding{route: r}
}

// Find asks the Bond executable at the other end for one of its own objects or agents, and returns its
// name in the form counter@alpha. If the name has that form and names another executable, the question
// is relayed there. For an object that has moved away, the answer names where it went. The error has
// the code sorry if there is no such thing. An executable that has dialled in is not asked for a bare
// name that it may not take.
func (l *Link) Find(ctx context.Context, name string) (string, error) {
	resident := observe.Resident
	_, host := names.Split(name)
	switch {
	case host != "":
		resident += "@" + host
	case l.dialledIn() && !strings.EqualFold(name, l.Peer()) && !l.mayHold(name):
		return "", failure.Sorry.Errorf("%s may not have an object named %s", l.Peer(), clip.Text(name, 80))
	}
	answer, err := l.exe.finder.askResident(ctx, l.Shadow(resident), observe.Find, name)
	if err != nil {
		return "", err
	}
	var found kqml.Symbol
	if err := kqml.Unmarshal(answer, &found); err != nil {
		return "", failure.Failed.Errorf("the answer to %s: %v", observe.Find, err)
	}
	return string(found), nil
}

func (f *Finder) askResident(ctx context.Context, resident *Shadow, operation, name string) (kqml.Value, error) {
	args, err := kqml.Marshal(name)
	if err != nil {
		return kqml.Value{}, failure.Unsent(failure.BadArgument.Errorf("%s: %v", operation, err))
	}
	m := kqml.NewMessage(kqml.AskOne, kqml.Value{})
	m = m.With(kqml.Ontology, kqml.Word(observe.LocalDirectory))
	m = m.With(kqml.Content, kqml.List(kqml.Word(operation), kqml.Word(":name"), args))
	answer, err := resident.Ask(f.ownBehalf(ctx), m)
	if err == nil && answer.Kind != slots.Result {
		err = failure.Failed.Errorf("%s was answered with %s", operation, failure.Brief(answer.Message.Value()))
	}
	return answer.Content, err
}

// AnswerFind gives the answer to another executable's [Link.Find].
func (f *Finder) AnswerFind(name string) (string, error) {
	e := f.exe
	lapsed := e.names.Lapsed() // This comes first, as a new lease may lack the name.
	found := f.locateHere(name)
	if found != nil {
		if lapsed && (found.object == nil || !found.object.class.Unlisted) {
			return "", e.names.LapsedError(name)
		}
		return found.name() + "@" + e.name, nil
	}
	if o := e.lookup(name); o != nil {
		if to := o.movedTo(); to != nil {
			return to.name, nil
		}
	}
	return "", failure.Sorry.Errorf("%s has no object named %s", e.name, clip.Text(name, 80))
}

// Reaches returns nil if a message that came by a link would find the name. Like such a message, it
// asks no peer but one that the name itself points to, so a search cannot go in a circle.
func (f *Finder) Reaches(ctx context.Context, name string) error {
	if f.locateHere(name) != nil {
		return nil
	}
	if l, receiver := f.exe.routes.NextLink(name); l != nil && l.Peer() != "" {
		_, err := l.Find(ctx, receiver)
		return err
	}
	_, err := f.askDirectory(ctx, name)
	return err
}
