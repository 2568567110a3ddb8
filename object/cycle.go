package object

import (
	"context"
	"slices"
	"strings"
)

// A wait says that a handler is blocked on another local object.
type wait struct {
	handler *job
	on      *Object
	request *job // what it waits to have answered; nil if it waits for queue room
}

// holds reports whether only the other object's progress can end w. A deferred
// reply may come from anywhere, so a request that has been handled is no bar.
func (w *wait) holds() bool {
	if !w.handler.running() {
		return false
	}
	if w.request == nil {
		return w.on.queued >= w.on.exe.limits.Queue
	}
	return !w.request.is(jobFinished | jobAnswered)
}

// beginWait is called before blocking on a local object. If ctx is a running
// handler's, it hands over the messaging goroutine's role, and refuses a wait
// that closes a cycle. Pass the result, which may be nil, to endWait.
func (s *scheduler) beginWait(ctx context.Context, on *Object, request *job) (*wait, error) {
	j := jobOf(ctx)
	if j == nil || !j.running() {
		return nil, nil
	}
	handOver(ctx)
	if j.object.exe != s.exe {
		return nil, nil
	}
	w := &wait{j, on, request}
	s.mu.Lock()
	defer s.mu.Unlock()
	if w.holds() {
		if path := s.path(on, j.object, map[*Object]bool{}); path != nil {
			slices.Reverse(path)
			return nil, ErrCycle.errorf("this wait could never end: %s -> %s", j.object.name, strings.Join(path, " -> "))
		}
	}
	s.waits[j.object] = append(s.waits[j.object], w)
	return w, nil
}

func (s *scheduler) endWait(w *wait) {
	if w == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	o := w.handler.object
	if s.waits[o] = slices.DeleteFunc(s.waits[o], func(x *wait) bool { return x == w }); len(s.waits[o]) == 0 {
		delete(s.waits, o)
	}
}

// path returns the names on a chain of waits between two objects, last first.
func (s *scheduler) path(from, to *Object, seen map[*Object]bool) []string {
	if from == to {
		return []string{to.name}
	}
	seen[from] = true
	for _, w := range s.waits[from] {
		if !seen[w.on] && w.holds() {
			if path := s.path(w.on, to, seen); path != nil {
				return append(path, from.name)
			}
		}
	}
	return nil
}
