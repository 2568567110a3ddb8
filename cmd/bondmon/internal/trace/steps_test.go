package trace_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/bondkqml/bond/cmd/bondmon/internal/trace"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

var noon = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

// stepAt returns a step of the request "root" that spends a millisecond in its handler.
func stepAt(id, parent string, start time.Duration) observe.Step {
	return observe.Step{ID: id, Parent: parent, Root: "root", At: noon.Add(start), Way: "call", Handler: time.Millisecond}
}

func ended(steps ...observe.Step) (entries []trace.Entry) {
	for _, step := range steps {
		entries = append(entries, trace.Entry{Step: &step})
	}
	return entries
}

func rowNames(w trace.Waterfall) (names []string) {
	for _, row := range w.Rows {
		name := strings.Repeat(">", row.Depth) + row.ID
		if row.IsMissing {
			name += "?"
		}
		names = append(names, name)
	}
	return names
}

// testdata/format-4.kqml, which adds :handled-by and :step, must open in every release. Never rewrite it.
func TestATraceOfFormat4OpensAndIsSavedAgain(t *testing.T) {
	text := is.Must(os.ReadFile("testdata/format-4.kqml"))
	entries := opened(t, text)
	is.Equal(t, entries[1].HandledBy, []string{"a0", "a1"})
	is.Equal(t, entries[7].Step.Took(), 30*time.Millisecond)
	var saved strings.Builder
	for _, e := range entries {
		saved.WriteString(is.Must(e.Line()) + "\n")
	}
	is.Equal(t, saved.String(), string(text))
}

func TestADamagedStepBecomesANote(t *testing.T) {
	const known = `:id "a" :root "a" :at "2026-03-02T16:19:08Z"`
	for text, want := range map[string]string{
		`(traced :step (:id "a"))`:                        "it needs an :id, a :root and an :at",
		`(traced :step (` + known + ` :disk "-1s"))`:      "it cannot have taken -1s",
		`(traced :step (` + known + ` :disk "2000000h"))`: "it cannot have taken",
		`(traced :step (` + known + `) :message (tell))`:  "also has a :message",
		`(traced :step 7)`:                                "cannot be read",
	} {
		is.Mentions(t, opened(t, []byte(text))[0].Note, want)
	}
}

func TestEachOfTwoLikeMessagesKeepsItsOwnStep(t *testing.T) {
	s := trace.NewSequence()
	sight := func(place string, way kqml.Symbol, id string) {
		s.Sight(place, observe.Traced{Way: way, From: "a", To: "b", Message: kqml.MustParseMessage("(tell :content (bump))"), Step: id})
	}
	sight("alpha", observe.Out, "out1")
	sight("alpha", observe.Out, "out2")
	sight("beta", observe.In, "in1")
	entries := s.Take()
	is.Equal(t, entries[0].HandledBy, []string{"out1", "in1"})
	is.Equal(t, entries[1].HandledBy, []string{"out2"})

	sight("beta", observe.In, "in2")
	late := s.Take()
	is.Equal(t, late[0].HandledBy, []string{"out2", "in2"})
	is.Equal(t, late[0].IsAboutSteps(), true)
}

func TestAWaterfallHasEveryStepOnceUnderItsCause(t *testing.T) {
	w := trace.Arrange([]observe.Step{
		stepAt("second", "root", 2*time.Millisecond),
		stepAt("early", "first", -time.Hour), // Its executable's clock is wrong.
		stepAt("first", "root", time.Millisecond),
		stepAt("orphan", "lost", time.Millisecond),
		stepAt("hen", "egg", 0),
		stepAt("egg", "hen", 0),
		stepAt("root", "", 0),
		stepAt("root", "", 0),
	})
	is.Equal(t, rowNames(w), []string{"root", ">first", ">>early", ">second", "lost?", ">orphan", "hen", ">egg"})
	is.Equal(t, w.Rows[2].Start, time.Millisecond)
	is.Equal(t, w.Length, 3*time.Millisecond)
	is.Equal(t, len(trace.Arrange(nil).Rows), 0)
}

func TestTheSlowestStepIsNotOneThatWaitsForIt(t *testing.T) {
	root := stepAt("root", "", 0)
	child := stepAt("child", "root", 0)
	child.Queued = time.Second
	root.Waiting = child.Took()
	is.Equal(t, trace.Arrange([]observe.Step{root, child}).Rows[1].IsSlowest, true)

	root.Waiting = time.Minute // No step explains this wait.
	is.Equal(t, trace.Arrange([]observe.Step{root, child}).Rows[0].IsSlowest, true)
}

func TestIdleTimeLeavesRoomForTheSteps(t *testing.T) {
	for _, alarms := range []int{1, 100} {
		steps := []observe.Step{stepAt("root", "", 0)}
		for i := range alarms {
			steps = append(steps, stepAt(fmt.Sprint(i), "root", time.Duration(i+1)*time.Hour))
		}
		w := trace.Arrange(steps)
		is.Equal(t, len(w.Cuts), alarms)
		is.Equal(t, w.Cuts[0].Idle, time.Hour-time.Millisecond)
		var covered, end float64
		for _, row := range w.Rows {
			is.Equal(t, row.Left >= end, true)
			end = row.Left + row.Width
			covered += row.Width
		}
		is.Equal(t, covered > 0.7, true)
		is.Equal(t, fmt.Sprintf("%.6f", end), "1.000000")
	}
}

func TestALiveRequestIsGivenOutWhenItIsQuietAndAgainWhenItGoesOn(t *testing.T) {
	r := trace.NewRequests(true)
	other := observe.Step{ID: "other", Root: "other"}
	r.AddSteps(ended(stepAt("child", "root", 1), other), noon)
	is.Equal(t, r.Want(trace.Entry{HandledBy: []string{"unwanted", "other"}}), false)
	r.Want(trace.Entry{Message: kqml.MustParseMessage("(tell)"), HandledBy: []string{"out"}})
	is.Equal(t, r.Want(trace.Entry{HandledBy: []string{"out", "child"}}), true)
	is.Equal(t, len(r.TakeSettled(noon.Add(2*time.Second))), 0) // Its first step has not ended.

	r.AddSteps(ended(stepAt("root", "", 0)), noon.Add(2*time.Second))
	is.Equal(t, len(r.TakeSettled(noon.Add(2*time.Second))), 0)
	settled := r.TakeSettled(noon.Add(3 * time.Second))
	is.Equal(t, len(settled), 1)
	is.Equal(t, len(settled[0].Steps), 2)

	// An alarm that repeats never leaves it quiet.
	var again []trace.Request
	for i := range 11 {
		now := noon.Add(time.Hour + time.Duration(i)*time.Second)
		r.AddSteps(ended(stepAt(fmt.Sprint(i), "root", time.Hour)), now)
		again = append(again, r.TakeSettled(now)...)
	}
	is.Equal(t, len(again), 1)
	is.Equal(t, len(again[0].Steps), 11)
	is.Equal(t, again[0].Continues.ID, "root")
}

func TestAFullCollectionGivesOutWhatIsWantedAndForgetsTheRest(t *testing.T) {
	r := trace.NewRequests(true)
	want := func(id string) {
		r.Want(trace.Entry{Message: kqml.MustParseMessage("(tell)"), HandledBy: []string{id}})
	}
	want("0")
	for i := range 60_000 {
		r.AddSteps(ended(observe.Step{ID: fmt.Sprint(i), Root: fmt.Sprint(i)}), noon)
	}
	is.Equal(t, r.TakeSettled(noon)[0].Steps[0].ID, "0")
	want("1")
	want("59999")
	all := r.TakeAll()
	is.Equal(t, len(all), 1)
	is.Equal(t, all[0].Steps[0].ID, "59999")
}
