package fleet

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/agventview"
	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/observe"
	"github.com/bondkqml/bond/internal/roleview"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

const (
	historyLength = 300
	shownLinks    = 250
	shownSlots    = 250
)

// A State says whether an executable answers.
type State string

// The states.
const (
	Connecting State = "connecting"
	Up         State = "up"
	Down       State = "down"
)

// An Executable is what was last learned of one. While it is down, the figures
// are those from before.
type Executable struct {
	Name  string    `json:"name"` // its URL, until it has answered
	URL   string    `json:"url"`  // empty if it is reached through another
	State State     `json:"state"`
	Error string    `json:"error,omitempty"`
	Seen  time.Time `json:"seen,omitzero"`

	Status           object.Status         `json:"status,omitzero"`
	Links            []Link                `json:"links"`
	Slots            []observe.Slot        `json:"-"` // see Waits
	DeadLetterCounts map[kqml.Symbol]int64 `json:"dead_letter_counts,omitempty"`
	DeadLetters      []observe.DeadLetter  `json:"-"`
	History          []Point               `json:"-"`
	Dispatcher       *dispatch.Overview    `json:"-"` // nil if it is none
	Agvents          *agventview.Overview  `json:"-"` // nil if it hosts none
	Roles            *roleview.Node        `json:"-"` // nil if it is no node of role sessions
	Views            []View                `json:"-"`

	SlotsSeen time.Time     `json:"-"`
	skew      time.Duration // of its clock, if that is more than a round trip can explain
}

// A Link is one to anything but a monitor.
type Link struct {
	observe.Link
	InRate  float64 `json:"in_rate"` // messages a second
	OutRate float64 `json:"out_rate"`
}

// A Point is one poll in an executable's history.
type Point struct {
	At time.Time `json:"at"`
	object.Rates
	Heap   uint64 `json:"heap"`
	Memory uint64 `json:"memory"`
}

func (e Executable) started() time.Time { return e.Status.Time.Add(-e.Status.Uptime) }

// survey asks a resident for all that changes from poll to poll.
func survey(ctx context.Context, resident *object.Shadow, before Executable) (Executable, error) {
	asked := time.Now()
	s, err := object.AskStatus.Call(ctx, resident, struct{}{})
	if err != nil {
		return before, err
	}
	view := Executable{Name: string(s.Name), State: Up, Seen: time.Now(), Status: s, History: before.History}
	trip := view.Seen.Sub(asked)
	if skew := s.Time.Sub(asked.Add(trip / 2)); skew.Abs() > trip {
		view.skew = skew
	}
	if before.State == Up {
		kept := before.History[max(0, len(before.History)-historyLength+1):]
		view.History = append(slices.Clip(kept), Point{view.Seen, s.Recent, s.Heap, s.Memory})
	}

	links, linksErr := askLinks.Call(ctx, resident, observe.Range{Limit: shownLinks})
	view.Links = withRates(links.Items, before.Links)
	var slots observe.Page[observe.Slot]
	if s.Slots > 0 {
		slots, err = askSlots.Call(ctx, resident, observe.Range{Limit: shownSlots})
		view.Slots, view.SlotsSeen = slots.Items, time.Now()
	}
	dead := observe.DeadLetters{Counts: before.DeadLetterCounts, Items: before.DeadLetters}
	var deadErr error
	if before.State != Up || s.DeadLetters != before.Status.DeadLetters || s.Uptime < before.Status.Uptime {
		dead, deadErr = askDeadLetters.Call(ctx, resident, struct{}{})
	}
	view.DeadLetterCounts, view.DeadLetters = dead.Counts, dead.Items
	return view, cmp.Or(linksErr, err, deadErr)
}

func withRates(links []observe.Link, before []Link) []Link {
	rated := []Link{}
	for _, l := range links {
		if strings.HasPrefix(l.Peer, namePrefix) {
			continue
		}
		var was observe.Link
		if i := slices.IndexFunc(before, func(old Link) bool { return old.ID == l.ID && old.Age < l.Age }); i >= 0 {
			was = before[i].Link
		}
		span := max(l.Age-was.Age, firstPause).Seconds()
		rated = append(rated, Link{l, max(0, float64(l.MessagesIn-was.MessagesIn)/span), max(0, float64(l.MessagesOut-was.MessagesOut)/span)})
	}
	return rated
}
