package facilitation

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// An advert says that a party handles messages like a template.
type advert struct {
	party
	to        *object.Shadow
	name      kqml.Value
	template  kqml.Message
	companion bool // A Companions agent says ask-all and means ask-one.
	request   *object.Request
	serial    uint64 // This is its place among all adverts.
	withdrawn bool
}

func (a *advert) Gone() bool { return a.withdrawn }

func (f *Facilitator) advertise(r *object.Request) error {
	template, err := embedded(r)
	if err != nil {
		return err
	}
	// The limits on a pattern bound the cost of covers.
	if _, err := kqml.CompilePattern(template.Value()); err != nil {
		return fault.Errorf(object.ErrBadArgument, "%v", err)
	}
	who, to, err := f.partyOf(r)
	if err != nil {
		return err
	}
	f.withdraw(who, template)
	if _, err := r.Keep(); err != nil {
		return err
	}
	a := &advert{
		party:     who,
		to:        to,
		name:      r.Sender(),
		template:  template,
		companion: f.describe(inside.Request(r).Link()).dialler != nil,
		request:   r,
	}
	if inside.Request(r).Link() != nil && who.object == "" && !a.name.IsZero() {
		a.to = inside.ShadowOn(inside.Request(r).Link(), a.name.Text())
	}
	key := keyOfAdvert(who, template)
	f.mu.Lock()
	f.adverts.add(a)
	f.mu.Unlock()
	r.OnEnd(func() { f.dropAdverts(key, func(other *advert) bool { return other == a }) })
	return nil
}

func (f *Facilitator) unadvertise(r *object.Request) error {
	template, err := embedded(r)
	if err != nil {
		return err
	}
	who, _, err := f.partyOf(r)
	if err == nil && !f.withdraw(who, template) {
		err = fault.Errorf(object.ErrBadArgument, "cannot unadvertise: there is no advertisement of %.200s", template)
	}
	return err
}

func (f *Facilitator) withdraw(who party, template kqml.Message) bool {
	return f.dropAdverts(keyOfAdvert(who, template), func(a *advert) bool {
		same := func(key string) bool { return sameValue(a.template.Get(key), template.Get(key)) }
		return a.template.Is(template.Verb()) && same(kqml.Content) && same(kqml.Ontology) && same(kqml.Language)
	})
}

func (f *Facilitator) dropAdverts(key advertKey, pick func(*advert) bool) (found bool) {
	f.mu.Lock()
	dropped := f.adverts.remove(key, pick)
	f.mu.Unlock()
	for _, a := range dropped {
		a.request.Release()
	}
	return len(dropped) > 0
}

// providers returns one advert of each party that handles the query, or of just
// one party. Those take turns.
func (f *Facilitator) providers(query kqml.Message, all bool) (found []*advert) {
	f.mu.Lock()
	standing := f.adverts.candidates(query)
	turn := f.turn
	f.turn++
	f.mu.Unlock()
	seen := map[party]bool{}
	for _, a := range standing {
		if f.isPresent(a.party) && !seen[a.party] && a.covers(a.template, query) {
			seen[a.party] = true
			found = append(found, a)
		}
	}
	if all || len(found) == 0 {
		return found
	}
	return found[turn%len(found):][:1]
}

// isPresent reports whether a party's object still exists, or its link still works.
func (f *Facilitator) isPresent(p party) bool {
	if p.link == nil {
		return f.exe.Local(p.object) != nil
	}
	return p.link.Context().Err() == nil
}

// covers reports whether the query is like the template. Addresses and labels
// do not count, and nor does a parameter other than :content that either omits.
func (a *advert) covers(template, query kqml.Message) bool {
	if verb := a.verbOf(template); verb != a.verbOf(query) && verb != "*" {
		return false
	}
	for key, want := range template.Params() {
		got := query.Get(key)
		switch fold.Case(key) {
		case kqml.Sender, kqml.Receiver, kqml.ReplyWith, kqml.InReplyTo, kqml.From, kqml.To:
		case kqml.Content:
			inner, notMessage := want.Message()
			if asked, err := got.Message(); notMessage == nil && err == nil && !inner.Content().IsZero() {
				if !a.covers(inner, asked) {
					return false
				}
			} else if !unifies(want, got) {
				return false
			}
		default:
			if !got.IsZero() && !unifies(want, got) {
				return false
			}
		}
	}
	return true
}

func (a *advert) verbOf(m kqml.Message) string {
	if m.Is("ask") || a.companion && m.Is(kqml.AskAll) {
		return kqml.AskOne
	}
	return fold.Case(m.Verb())
}

// unifies is like Pattern.Match, but a ?variable on either side matches anything.
func unifies(want, got kqml.Value) bool {
	if strings.HasPrefix(want.String(), "?") || strings.HasPrefix(got.String(), "?") {
		return !got.IsZero()
	}
	wanted := slices.Collect(want.Items())
	if want.Kind() != kqml.KindList || slices.ContainsFunc(wanted, func(v kqml.Value) bool { return v.Is(".") || v.Is("&key") }) {
		p, _ := kqml.CompilePattern(want)
		return p.Match(got)
	}
	for item := range got.Items() {
		if len(wanted) == 0 || !unifies(wanted[0], item) {
			return false
		}
		wanted = wanted[1:]
	}
	return got.Kind() == kqml.KindList && len(wanted) == 0
}

// matchmake serves recommend, recruit and broker, each as -one and -all.
func (f *Facilitator) matchmake(r *object.Request, verb string) error {
	query, err := embedded(r)
	if err != nil {
		return err
	}
	service, how, _ := strings.Cut(verb, "-")
	providers := f.providers(query, how == "all")
	if len(providers) == 0 {
		return fault.Errorf(object.ErrSorry, "nobody has advertised %.200s", query)
	}
	var questions []question
	for _, a := range providers {
		q := question{name: a.name, to: a.to, message: query}
		if a.companion && query.Is(kqml.AskAll) {
			q.message = kqml.MustParseMessage("(ask-one" + query.String()[len("(ask-all"):])
		}
		questions = append(questions, q)
	}
	switch service {
	case "broker":
		return f.askFor(r, questions, how == "all")
	case "recruit":
		return recruit(r, questions)
	}
	for _, a := range providers {
		advertised := kqml.NewMessage(kqml.Advertise, a.template.Value()).With(kqml.Sender, a.name)
		if err := r.Reply(wrap(r, a.name, advertised)); err != nil {
			return err
		}
	}
	if how == "all" {
		return r.Reply(eos)
	}
	return nil
}

// recruit has the providers answer the asker themselves.
func recruit(r *object.Request, questions []question) (err error) {
	reached := false
	for _, q := range questions {
		label := cmp.Or(q.message.Get(kqml.ReplyWith), r.Message().Get(kqml.ReplyWith))
		err = r.Forward(q.to, q.message.With(kqml.Sender, kqml.Value{}).With(kqml.ReplyWith, label))
		reached = reached || err == nil
	}
	if reached {
		return nil
	}
	return err
}
