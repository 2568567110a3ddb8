package core

import (
	"cmp"

	"github.com/bondkqml/bond/internal/core/failure"
)

// This file keeps a message from being served under a name that is no longer the executable's.

// reachedBy notes whether j, which may be nil, came by a name without @executable.
func (j *Job) reachedBy(bareName bool) *Job {
	if j != nil && bareName && j.object.exe.names.IsLeased() {
		j.flags.Or(jobByName)
	}
	return j
}

// withheld is for an executable with a lease. It says why that does not let j run now, if it does not.
func (j *Job) withheld() *failure.Error {
	o := j.object
	switch table := o.exe.names; {
	case !j.needsName():
		return nil
	case table.Lapsed():
		return table.LapsedError(o.name)
	case j.is(jobByName):
		return table.CheckNotYielded(o.name, nil)
	}
	return nil
}

// needsName reports whether j is a message that reached a listed object by its name.
func (j *Job) needsName() bool {
	switch w := j.Work.(type) {
	case *internalJob, *task:
		return false
	case *Request:
		if w.env.IsReply() || w.env.Verb.Steers() {
			return false
		}
	}
	return !j.object.class.Unlisted && j.object != j.object.exe.procedures
}

// withheld is the same for a message down l, which may be the link of an agent. The receiver is as
// the sender gave it.
func (l *Link) withheld(receiver string) *failure.Error {
	table := l.exe.names
	switch {
	case !table.IsLeased() || l.holder.Signature() == nil:
		return nil
	case table.Lapsed():
		return table.LapsedError(cmp.Or(receiver, l.describe()))
	}
	return table.CheckNotYielded(receiver, l)
}

// withheld is the same for a route. An object's messages are checked when they run.
func (r *route) withheld() *failure.Error {
	if r.link == nil {
		return nil
	}
	receiver := ""
	if r.bare {
		receiver = r.receiver
	}
	return r.link.withheld(receiver)
}

// displaced says why a stored object may send nothing, if another executable may be serving it. A
// handler that has outlasted a take-over would otherwise act on a state that is out of date.
func (o *Object) displaced() *failure.Error {
	table := o.exe.names
	if !table.IsLeased() {
		return nil
	}
	lapsed := table.Lapsed() // This comes first, as a new lease begins only once the losses are known.
	switch keeper := o.Keeper(); {
	case !keeper.IsShared():
		return nil
	case lapsed:
		return table.LapsedError(o.name)
	case keeper.IsTakenOver():
		return failure.Unreachable.Errorf("%s has been taken over by another executable, and sends nothing more from %s", o.name, o.exe.name)
	}
	return nil
}
