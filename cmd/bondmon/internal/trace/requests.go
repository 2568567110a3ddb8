package trace

import (
	"math"
	"slices"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/bondkqml/bond/internal/core/observe"
)

// Nothing says that a request is over, so a live one is given out when it seems to be.
const (
	quietTime = time.Second      // This long has passed since its last step, and its first has ended.
	maxWait   = 10 * time.Second // Or its steps have waited this long.

	maxHeldSteps = 100_000
)

// A Request is what one message has led to, or the part of that which is new.
type Request struct {
	Steps []observe.Step

	// Continues is the earliest step that has been given out before, if any has.
	Continues *observe.Step
}

// Requests gathers steps by their requests, and gives out those that have a wanted message.
// It is not safe for concurrent use.
type Requests struct {
	WantsAll bool

	isLive bool
	byRoot *simplelru.LRU[string, *heldRequest]
	byStep map[string]*heldRequest // byStep has the ids of the held steps, and of their parents.
	held   int                     // held counts the steps.

	wantedIDs *simplelru.LRU[string, struct{}]
	due       []*heldRequest // due has the wanted requests that hold steps.
	evicted   []Request      // evicted has the wanted ones that had to make room.
}

type heldRequest struct {
	Request
	isWanted     bool
	hasRootEnded bool
	oldest       time.Time // oldest is when the first of its held steps was added.
	newest       time.Time
}

// NewRequests returns an empty collection. One for a live trace forgets the oldest requests as it fills.
func NewRequests(isLive bool) *Requests {
	size := math.MaxInt
	if isLive {
		size = remembered
	}
	r := &Requests{isLive: isLive, byStep: map[string]*heldRequest{}}
	r.byRoot, _ = simplelru.NewLRU(size, r.evict) // This fails only for an invalid size.
	r.wantedIDs, _ = simplelru.NewLRU[string, struct{}](size, nil)
	return r
}

// AddSteps takes the steps among entries.
func (r *Requests) AddSteps(entries []Entry, now time.Time) {
	for _, e := range entries {
		if e.Step != nil {
			r.addStep(*e.Step, now)
		}
	}
}

func (r *Requests) addStep(step observe.Step, now time.Time) {
	request, ok := r.byRoot.Get(step.Root)
	if !ok {
		request = &heldRequest{isWanted: r.WantsAll}
		r.byRoot.Add(step.Root, request)
	}
	if len(request.Steps) == 0 {
		request.oldest = now
		if request.isWanted {
			r.due = append(r.due, request)
		}
	}
	request.newest = now
	request.hasRootEnded = request.hasRootEnded || step.ID == step.Root
	request.Steps = append(request.Steps, step)
	r.held++
	for _, id := range idsOf(step) {
		r.byStep[id] = request
		if r.wantedIDs.Contains(id) {
			r.wantRequest(request)
		}
	}
	for r.isLive && r.held > maxHeldSteps {
		r.byRoot.RemoveOldest()
	}
}

// idsOf includes the parent's, since a message whose handler has not ended may have led to steps that have.
func idsOf(step observe.Step) []string {
	if step.Parent == "" {
		return []string{step.ID}
	}
	return []string{step.ID, step.Parent}
}

// Want asks for the request of a message, whether its steps come before or after. It reports
// false for an entry that only adds ids to a message which was not wanted.
func (r *Requests) Want(e Entry) bool {
	if r.WantsAll {
		return true
	}
	if e.isLateArrival() && !r.wantedIDs.Contains(e.HandledBy[0]) {
		return false
	}
	for _, id := range e.HandledBy {
		r.wantedIDs.Add(id, struct{}{})
		if request, ok := r.byStep[id]; ok {
			r.wantRequest(request)
		}
	}
	return true
}

// wantRequest is for a request that holds steps.
func (r *Requests) wantRequest(request *heldRequest) {
	if !request.isWanted {
		request.isWanted = true
		r.due = append(r.due, request)
	}
}

func (r *Requests) evict(_ string, request *heldRequest) {
	if len(request.Steps) == 0 {
		return
	}
	released := r.release(request)
	if request.isWanted {
		r.evicted = append(r.evicted, released)
	}
}

// release takes the steps out of a request that holds some.
func (r *Requests) release(request *heldRequest) Request {
	released := request.Request
	for _, step := range released.Steps {
		delete(r.byStep, step.ID)
		delete(r.byStep, step.Parent)
	}
	r.held -= len(released.Steps)
	request.Steps = nil
	if request.Continues == nil {
		first := slices.MinFunc(released.Steps, byArrival)
		request.Continues = &first
	}
	return released
}

func byArrival(a, b observe.Step) int { return a.At.Compare(b.At) }

// TakeSettled returns the wanted requests of a live trace that seem to be over. One that goes on
// after all, as by an alarm, is returned again with its new steps.
func (r *Requests) TakeSettled(now time.Time) []Request {
	return r.take(func(request *heldRequest) bool {
		isQuiet := request.hasRootEnded && now.Sub(request.newest) >= quietTime
		return r.isLive && (isQuiet || now.Sub(request.oldest) >= maxWait)
	})
}

// TakeAll returns every wanted request that has new steps.
func (r *Requests) TakeAll() []Request {
	return r.take(func(*heldRequest) bool { return true })
}

func (r *Requests) take(isSettled func(*heldRequest) bool) []Request {
	taken := r.evicted
	r.evicted = nil
	var waiting []*heldRequest
	for _, request := range r.due {
		switch {
		case len(request.Steps) == 0: // It has been evicted.
		case isSettled(request):
			taken = append(taken, r.release(request))
		default:
			waiting = append(waiting, request)
		}
	}
	r.due = waiting
	return taken
}
