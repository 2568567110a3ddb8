package agvent

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file is a server's side of its clients: what they advertise, and their alerts.

type seatKey struct {
	link   *object.Link // nil for a local client
	client string
}

// A seat holds a client's adverts. It lasts until the client's link breaks, or it stops
// attending.
type seat struct {
	name    string
	adverts map[string]dispatch.Advert // by type
	alerts  *object.Request            // nil unless it attends
	left    chan struct{}
	unwatch func() bool
}

// atSeat calls f under the station's lock, with the seat of the handler's caller.
func (s *server) atSeat(ctx context.Context, name seatName, f func(*dispatch.Node, *seat) error) error {
	key := seatKey{object.LinkOf(ctx), name.Client}
	return s.station.Use(func(n *dispatch.Node) error {
		if link, present := s.station.ClientLink(key.client); key.client != "" && (!present || link != key.link) {
			return dispatch.ErrMoved.Errorf("no such client on this link: it must move in first")
		}
		st := s.seats[key]
		if st == nil {
			st = &seat{name: s.newName(), adverts: map[string]dispatch.Advert{}, left: make(chan struct{}), unwatch: func() bool { return false }}
			if s.seats[key] = st; key.link != nil {
				st.unwatch = context.AfterFunc(key.link.Context(), func() { s.vacate(key, nil) })
			}
		}
		return f(n, st)
	})
}

// vacate ends a seat, unless it has attended anew since the given request.
func (s *server) vacate(key seatKey, attendance *object.Request) {
	_ = s.station.Use(func(n *dispatch.Node) error { // fails if all has ended
		if st := s.seats[key]; st != nil && (attendance == nil || st.alerts == attendance) {
			delete(s.seats, key)
			st.unwatch()
			close(st.left)
			for _, a := range st.adverts {
				n.Unadvertise(a)
			}
		}
		return nil
	})
}

var plainName = regexp.MustCompile(`^[\pL_][\pL\pN_./-]*$`)

func (o offer) advert() (dispatch.Advert, error) {
	if o.Parent != "" {
		o.Ancestors = []string{o.Parent}
	}
	names := slices.Concat([]string{o.Type}, o.Ancestors, o.Attributes)
	if len(names) > 1000 {
		return dispatch.Advert{}, object.ErrLimit.Errorf("the type has too many attributes")
	}
	for i, name := range names {
		if names[i] = strings.Clone(strings.ToLower(strings.TrimPrefix(name, ":"))); !plainName.MatchString(names[i]) || ":"+names[i] == envelopeKey {
			return dispatch.Advert{}, object.ErrBadArgument.Errorf("%.80q cannot name a type or an attribute: use a letter, then letters, digits or any of _ . / -", name)
		}
	}
	split := 1 + len(o.Ancestors)
	return dispatch.Advert{Type: names[0], Ancestors: names[1:split:split], Attributes: names[split:]}, nil
}

// advertise answers when an agvent of the type would find all its subscribers.
func (s *server) advertise(ctx context.Context, o offer, reply object.Reply[dispatch.Advert]) error {
	a, err := o.advert()
	if err != nil {
		return err
	}
	return s.atSeat(ctx, o.seatName, func(n *dispatch.Node, st *seat) error {
		a, err := n.Advertise(a, st.adverts[a.Type])
		if err != nil {
			return err
		}
		st.adverts[a.Type], a.Publishers = a, 0
		answerWhenShared(s, n, reply, a)
		return nil
	})
}

func (s *server) unadvertise(ctx context.Context, w withdrawal, reply object.Reply[struct{}]) error {
	return s.atSeat(ctx, w.seatName, func(n *dispatch.Node, st *seat) error {
		if a, had := st.adverts[strings.ToLower(w.Type)]; had {
			delete(st.adverts, a.Type)
			n.Unadvertise(a)
		}
		answerWhenShared(s, n, reply, struct{}{})
		return nil
	})
}

func answerWhenShared[R any](s *server, n *dispatch.Node, reply object.Reply[R], result R) {
	n.WhenShared(func() { s.station.Later(func() { _ = reply.Send(result) }) }) // the asker may have gone
}

// checkAgainst keeps an agvent to what its publisher has advertised.
func checkAgainst(adverts map[string]dispatch.Advert, content kqml.Value) error {
	a, found := adverts[strings.ToLower(content.At(0).String())]
	if !found {
		return object.ErrBadArgument.Errorf("this publisher has not advertised the type %.80s", content.At(0))
	}
	for key := range content.Params() {
		if _, found := slices.BinarySearch(a.Attributes, strings.ToLower(key[1:])); !found {
			return object.ErrBadArgument.Errorf("%s has no attribute %.80s: advertise it, or seal it", a.Type, key)
		}
	}
	return nil
}

func (s *server) attend(ctx context.Context, name seatName, r *object.Request) error {
	open, err := r.Keep()
	if err != nil {
		return err
	}
	return s.atSeat(ctx, name, func(n *dispatch.Node, st *seat) error {
		if old := st.alerts; old != nil {
			s.station.Later(func() { _ = old.Reply(kqml.NewMessage(kqml.EOS, kqml.Value{})) })
		}
		st.alerts = r
		context.AfterFunc(open, func() { s.vacate(seatKey{r.Link(), name.Client}, r) })
		content, _ := kqml.Marshal(n.Attend(name.Client)) // the names came as KQML
		s.station.Later(func() { _ = r.Reply(kqml.NewMessage(kqml.Ready, content)) })
		return nil
	})
}

// attendant returns the seat of a client that is present and attends, or nil.
func (s *server) attendant(client, as string) *seat {
	link, present := s.station.ClientLink(client)
	if st := s.seats[seatKey{link, as}]; present && st != nil && st.alerts != nil {
		return st
	}
	return nil
}

// alert is for the node. A plain agent attends for all the subscriptions of its link.
func (s *server) alert(client string, a dispatch.Alert) (told bool) {
	st := s.attendant(client, client)
	if st == nil {
		st = s.attendant(client, "")
	}
	if st == nil {
		return false
	}
	items := []kqml.Value{kqml.Word(unadvertisedWord), kqml.Word(":type"), kqml.String(a.Type)}
	if a.Advertised {
		items[0] = kqml.Word(advertisedWord)
	}
	if a.Already {
		items = append(items, kqml.Word(":already"), kqml.Word("true"))
	}
	r := st.alerts
	s.station.Later(func() { _ = r.Reply(kqml.NewMessage(kqml.Tell, kqml.List(items...))) }) // a link that far behind loses its seat
	return true
}
