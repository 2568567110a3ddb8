package agvent

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file is a server's side of its clients: what they advertise, and their alerts.

type clientKey struct {
	link   *core.Link // link is nil for a local client.
	client string
}

// A clientState is what a server keeps for one client. It lasts until the client's link breaks, or it stops
// listening for alerts.
type clientState struct {
	name    string
	adverts map[string]dispatch.Advert // adverts is keyed by type.
	alerts  *object.Request            // alerts is nil unless the client listens for alerts.
	left    chan struct{}
	unwatch func() bool
}

// withClient calls f under the dispatcher's lock, with the state of the handler's caller.
func (s *server) withClient(ctx context.Context, name clientName, f func(*dispatch.Node, *clientState) error) error {
	key := clientKey{core.LinkOf(ctx), name.Client}
	return s.dispatcher.Use(func(n *dispatch.Node) error {
		if link, present := s.dispatcher.ClientLink(key.client); key.client != "" && (!present || link != key.link) {
			return fault.Errorf(dispatch.ErrMoved, "no such client on this link: it must move in first")
		}
		state := s.clients[key]
		if state == nil {
			state = &clientState{
				name:    s.newName(),
				adverts: map[string]dispatch.Advert{},
				left:    make(chan struct{}),
				unwatch: func() bool { return false },
			}
			s.clients[key] = state
			if key.link != nil {
				state.unwatch = context.AfterFunc(key.link.Context(), func() { s.removeClient(key, nil) })
			}
		}
		return f(n, state)
	})
}

// removeClient takes back a client's adverts and forgets it, unless it has attended anew since the given
// request.
func (s *server) removeClient(key clientKey, attendance *object.Request) {
	// This fails only if the dispatcher has closed.
	_ = s.dispatcher.Use(func(n *dispatch.Node) error {
		if state := s.clients[key]; state != nil && (attendance == nil || state.alerts == attendance) {
			delete(s.clients, key)
			state.unwatch()
			close(state.left)
			for _, a := range state.adverts {
				n.Unadvertise(a)
			}
		}
		return nil
	})
}

var plainName = regexp.MustCompile(`^[\pL_][\pL\pN_./-]*$`)

func (o advertiseArgs) advert() (dispatch.Advert, error) {
	if o.Parent != "" {
		o.Ancestors = []string{o.Parent}
	}
	names := slices.Concat([]string{o.Type}, o.Ancestors, o.Attributes)
	if len(names) > 1000 {
		return dispatch.Advert{}, fault.Errorf(object.ErrLimit, "the type has too many attributes")
	}
	for i, name := range names {
		names[i] = strings.Clone(fold.Case(strings.TrimPrefix(name, ":")))
		if !plainName.MatchString(names[i]) || ":"+names[i] == envelopeKey {
			return dispatch.Advert{}, fault.Errorf(object.ErrBadArgument, "%.80q cannot name a type or an attribute: use a letter, then letters, digits or any of _ . / -", name)
		}
	}
	split := 1 + len(o.Ancestors)
	return dispatch.Advert{Type: names[0], Ancestors: names[1:split:split], Attributes: names[split:]}, nil
}

// advertise answers when an agvent of the type would find all its subscribers.
func (s *server) advertise(ctx context.Context, o advertiseArgs, reply object.Reply[dispatch.Advert]) error {
	a, err := o.advert()
	if err != nil {
		return err
	}
	return s.withClient(ctx, o.clientName, func(n *dispatch.Node, state *clientState) error {
		a, err := n.Advertise(a, state.adverts[a.Type])
		if err != nil {
			return err
		}
		state.adverts[a.Type] = a
		a.Publishers = 0
		answerWhenShared(s, n, reply, a)
		return nil
	})
}

func (s *server) unadvertise(ctx context.Context, w unadvertiseArgs, reply object.Reply[struct{}]) error {
	return s.withClient(ctx, w.clientName, func(n *dispatch.Node, state *clientState) error {
		if a, had := state.adverts[fold.Case(w.Type)]; had {
			delete(state.adverts, a.Type)
			n.Unadvertise(a)
		}
		answerWhenShared(s, n, reply, struct{}{})
		return nil
	})
}

func answerWhenShared[R any](s *server, n *dispatch.Node, reply object.Reply[R], result R) {
	n.WhenShared(func() { s.dispatcher.Later(func() { _ = reply.Send(result) }) }) // The asker may have gone.
}

// checkAgainst keeps an agvent to what its publisher has advertised.
func checkAgainst(adverts map[string]dispatch.Advert, content kqml.Value) error {
	a, found := adverts[fold.Case(content.At(0).String())]
	if !found {
		return fault.Errorf(object.ErrBadArgument, "this publisher has not advertised the type %.80s", content.At(0))
	}
	for key := range content.Params() {
		if _, found := slices.BinarySearch(a.Attributes, fold.Case(key[1:])); !found {
			return fault.Errorf(object.ErrBadArgument, "%s has no attribute %.80s: advertise it, or seal it", a.Type, key)
		}
	}
	return nil
}

func (s *server) attend(ctx context.Context, name clientName, r *object.Request) error {
	open, err := r.Keep()
	if err != nil {
		return err
	}
	return s.withClient(ctx, name, func(n *dispatch.Node, state *clientState) error {
		if old := state.alerts; old != nil {
			s.dispatcher.Later(func() { _ = old.Reply(kqml.NewMessage(kqml.EOS, kqml.Value{})) })
		}
		state.alerts = r
		context.AfterFunc(open, func() { s.removeClient(clientKey{inside.Request(r).Link(), name.Client}, r) })
		content, _ := kqml.Marshal(n.Attend(name.Client)) // This cannot fail, as the names came as KQML.
		s.dispatcher.Later(func() { _ = r.Reply(kqml.NewMessage(kqml.Ready, content)) })
		return nil
	})
}

// listeningClient returns the state of a client that is present and listens for alerts, or nil.
func (s *server) listeningClient(client, as string) *clientState {
	link, present := s.dispatcher.ClientLink(client)
	if state := s.clients[clientKey{link, as}]; present && state != nil && state.alerts != nil {
		return state
	}
	return nil
}

// alert tells a client of an alert, and is called by the node. A plain agent attends for all the
// subscriptions of its link.
func (s *server) alert(client string, a dispatch.Alert) (told bool) {
	state := s.listeningClient(client, client)
	if state == nil {
		state = s.listeningClient(client, "")
	}
	if state == nil {
		return false
	}
	items := []kqml.Value{kqml.Word(unadvertisedWord), kqml.Word(":type"), kqml.String(a.Type)}
	if a.Advertised {
		items[0] = kqml.Word(advertisedWord)
	}
	if a.Already {
		items = append(items, kqml.Word(":already"), kqml.Word("true"))
	}
	r := state.alerts
	// This fails only for a link that is so far behind that its client is removed.
	s.dispatcher.Later(func() { _ = r.Reply(kqml.NewMessage(kqml.Tell, kqml.List(items...))) })
	return true
}
