package agvent_test

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/patterns/agvent"
)

// TestTheFlowOfThePaper follows section 3.3 of Sahingoz and Erdogan's "Agvent: agent based
// distributed event system", with a transcript for each step. The servers are a, b and c
// in a line.
func TestTheFlowOfThePaper(t *testing.T) {
	inWorld(t, "abc", agvent.Limits{}, func(w *world) {
		seller, ann, bob := w.publisher("seller", "a"), w.subscriber("ann", "c"), w.subscriber("bob", "b")
		names := strings.NewReplacer(seller.Ticket().Client, "SELLER", ann.Ticket().Client, "ANN", bob.Ticket().Client, "BOB")
		w.SetFaults(objecttest.Faults{MinDelay: time.Millisecond, MaxDelay: time.Millisecond})
		step := func(name string, f func()) {
			t.Helper()
			w.sent()
			f()
			time.Sleep(time.Second)
			w.compare("testdata/"+name+".txt", names.Replace(w.transcript()))
		}
		step("0-advertise", func() { is.OK(w, seller.Advertise(ctx, lotType)) })
		step("1-list", func() { is.Equal(w, is.Must(ann.Types(ctx)), []agvent.Type{lotType}) })
		step("2-subscribe", func() {
			is.OK(w, ann.Subscribe(ctx, "rule cheap onAgvent lot where (price > 250 and price < 370)"))
			is.OK(w, bob.Subscribe(ctx, "rule dear onAgvent lot where price > 300"))
			is.OK(w, bob.Subscribe(ctx, "rule unspread onAgvent car"))
		})
		step("3-select", func() { is.Must(launch(seller, 300, hopByHop)) })
		step("4-clone", func() { is.Must(launch(seller, 360, hopByHop)) })
		is.Equal(w, ann.heard(), "(lot :price 300); (lot :price 360)")
		is.Equal(w, bob.heard(), "(lot :price 360)")
		step("5-converse", func() {
			is.Equal(w, is.Must(launch(seller, 400, haggling)), "(sold :price 100)")
			is.OK(w, bob.Unsubscribe(ctx, "rule dear onAgvent lot where price > 300"))
			time.Sleep(time.Second)
			is.Equal(w, is.Must(launch(seller, 400, haggling)), "")
		})
		is.Equal(w, bob.heard(), "bid 400; bid 200; note agreed; (lot :price 400)")
		step("6-unadvertise", func() {
			is.OK(w, seller.Unadvertise(ctx, "lot"))
			is.Equal(w, w.overview("c").Waiting[0].Clients, []string{ann.Ticket().Client})
			time.Sleep(time.Second)
			is.OK(w, seller.Advertise(ctx, lotType))
		})
		is.Equal(w, ann.heard(), "lot advertised: false; lot advertised: true")
		is.Equal(w, bob.heard(), "")
	})
}

var (
	// What carries nothing about agvents: bare answers, receipts, and barriers.
	routine = regexp.MustCompile(`^tell \(\)$|^achieve \(acknowledge |^page \(\)$`)
	barrier = regexp.MustCompile(` ?:(ask|deep|seen|spread) \w+`)
	varying = regexp.MustCompile(`(:(?:journey|publisher|visit|dialogue|left|source|hash|behavior)) "(?:[^"\\]|\\.)+"`)
)

// transcript gives the traffic in order of time and sender, and each page on a line of its own.
func (w *world) transcript() string {
	all := w.sent()
	slices.SortStableFunc(all, func(a, b sent) int {
		return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.from, b.from), cmp.Compare(a.link.Peer(), b.link.Peer()))
	})
	var text strings.Builder
	for _, m := range all {
		lines := []string{m.Verb() + " " + m.Content().String()}
		if m.Content().At(0).Is("exchange") {
			lines = nil
			for news := range m.Content().Get("messages").Items() {
				if page := news.Get("page"); page != (kqml.Value{}) {
					lines = append(lines, "page "+barrier.ReplaceAllString(page.String(), ""))
				}
			}
		}
		for _, line := range slices.DeleteFunc(lines, routine.MatchString) {
			fmt.Fprintf(&text, "%s -> %s %s\n", m.from, m.link.Peer(), varying.ReplaceAllString(line, "$1 …"))
		}
	}
	return text.String()
}

func (w *world) compare(path, got string) {
	w.Helper()
	if os.Getenv("BOND_UPDATE") != "" {
		is.OK(w, os.WriteFile(path, []byte(got), 0o644))
	} else if want := strings.ReplaceAll(string(is.Must(os.ReadFile(path))), "\r\n", "\n"); !slices.Equal(inOrder(got), inOrder(want)) {
		w.Errorf("%s: got\n%swant\n%s", path, got, want)
	}
}

// inOrder sorts each run of pages by link, as a page waits while its own link's channel is busy.
func inOrder(transcript string) []string {
	lines := slices.Collect(strings.Lines(transcript))
	link := func(line string) string { before, _, _ := strings.Cut(line, " page "); return before }
	for i := 0; i < len(lines); i++ {
		first := i
		for i < len(lines) && link(lines[i]) != lines[i] {
			i++
		}
		slices.SortStableFunc(lines[first:i], func(a, b string) int { return cmp.Compare(link(a), link(b)) })
	}
	return lines
}

func TestPlainAgents(t *testing.T) {
	inWorld(t, "a", agvent.Limits{}, func(w *world) { w.Play("testdata/agents.txt", at("a")) })
}
