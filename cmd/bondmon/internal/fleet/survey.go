package fleet

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/monitorwire/agventview"
	"github.com/bondkqml/bond/internal/monitorwire/roleview"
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
	Name  string    `json:"name"` // Name is its URL until it has answered.
	URL   string    `json:"url"`  // URL is empty if it is reached through another executable.
	State State     `json:"state"`
	Error string    `json:"error,omitempty"`
	Seen  time.Time `json:"seen,omitzero"`

	Forgettable bool `json:"forgettable,omitempty"` // This says that Forget would drop it for good.

	Status           object.Status         `json:"status,omitzero"`
	Links            []Link                `json:"links"`
	Slots            []observe.Slot        `json:"-"` // Slots are what Waits works from.
	Owed             []observe.Owed        `json:"-"`
	DeadLetterCounts map[kqml.Symbol]int64 `json:"dead_letter_counts,omitempty"`
	DeadLetters      []observe.DeadLetter  `json:"-"`
	History          []Point               `json:"-"`
	Dispatcher       *dispatch.Overview    `json:"-"` // Dispatcher is nil unless it is a dispatcher.
	Agvents          *agventview.Overview  `json:"-"` // Agvents is nil if it hosts none.
	Roles            *roleview.Node        `json:"-"` // Roles is nil unless it is a node of role sessions.
	Views            []View                `json:"-"`
	Operations       Operations            `json:"-"`

	SlotsSeen time.Time     `json:"-"`
	skew      time.Duration // skew is how far its clock is off, if that is more than a round trip can explain.
}

// A Link is one to anything but a monitor.
type Link struct {
	observe.Link
	InRate  float64 `json:"in_rate"` // The rates are in messages a second.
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

// continues reports whether one run of an executable has answered both this poll and the one before.
func (e Executable) continues(before Executable) bool {
	return before.State == Up && e.Name == before.Name && e.Status.Uptime >= before.Status.Uptime
}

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
		view.History = append(slices.Clip(kept), Point{At: view.Seen, Rates: s.Recent, Heap: s.Heap, Memory: s.Memory})
	}

	links, linksErr := askLinks.Call(ctx, resident, observe.Range{Limit: shownLinks})
	view.Links = withRates(links.Items, before.Links)
	var slots observe.Page[observe.Slot]
	if s.Slots > 0 {
		slots, err = askSlots.Call(ctx, resident, observe.Range{Limit: shownSlots})
		view.Slots = slots.Items
		view.SlotsSeen = time.Now()
	}
	var owed observe.Page[observe.Owed]
	var owedErr error
	if s.Owed > 0 {
		owed, owedErr = askOwed.Call(ctx, resident, observe.Range{Limit: shownSlots})
		view.Owed = owed.Items
	}
	dead := observe.DeadLetters{Counts: before.DeadLetterCounts, Items: before.DeadLetters}
	var deadErr error
	if before.State != Up || s.DeadLetters != before.Status.DeadLetters || s.Uptime < before.Status.Uptime {
		dead, deadErr = askDeadLetters.Call(ctx, resident, struct{}{})
	}
	view.DeadLetterCounts = dead.Counts
	view.DeadLetters = dead.Items
	return view, cmp.Or(linksErr, err, owedErr, deadErr)
}

func withRates(links []observe.Link, before []Link) []Link {
	rated := []Link{}
	for _, l := range links {
		if observe.IsMonitor(l.Peer) {
			continue
		}
		var was observe.Link
		if i := slices.IndexFunc(before, func(old Link) bool { return old.ID == l.ID && old.Age < l.Age }); i >= 0 {
			was = before[i].Link
		}
		span := max(l.Age-was.Age, firstPause).Seconds()
		inRate := max(0, float64(l.MessagesIn-was.MessagesIn)/span)
		outRate := max(0, float64(l.MessagesOut-was.MessagesOut)/span)
		rated = append(rated, Link{Link: l, InRate: inRate, OutRate: outRate})
	}
	return rated
}
