package core

import "github.com/bondkqml/bond/internal/core/once"

// abandonKey is called when a kept request has ended, as after a discard or with its link. If it has had
// no answer it never will, so its repeats must not wait for one.
func (r *Request) abandonKey() {
	u := r.key
	if u == nil {
		return
	}
	u.mu.Lock()
	isUnanswered := u.answer == ""
	if isUnanswered {
		u.answer = once.AbandonedAnswer
	}
	isNotedAsBegun := u.ledger != nil && u.entry != nil
	u.mu.Unlock()
	if !isUnanswered {
		return
	}
	u.end(r.job.object, once.AbandonedAnswer, true)
	if isNotedAsBegun {
		u.noteLater(r.job.object, once.Answered, once.AbandonedAnswer)
	}
}
