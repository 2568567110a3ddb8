package core

import (
	"context"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/names"
	"github.com/bondkqml/bond/internal/core/storednames"
	"github.com/bondkqml/bond/kqml"
)

// This file is about messages from a link for an object of a family that is not here, but may be
// once the directory has placed it.

// vacatedMember returns KIND/ID if a receiver is KIND/ID@HERE and that family is hosted here, or
// else "". Its sender found the object here earlier, and cannot know that it has since been
// destroyed, or has been passivated while it was blank.
func (e *Executable) vacatedMember(receiver string) string {
	name, _ := names.Split(receiver)
	if !e.finder.isPinnedHere(receiver) || !e.hostsFamilyOf(name) {
		return ""
	}
	return strings.Clone(name)
}

func (e *Executable) hostsFamilyOf(name string) bool {
	family := storednames.FamilyOf(name)
	store, hasFamilies := e.Store().(storednames.Families)
	if family == "" || !hasFamilies {
		return false
	}
	return slices.ContainsFunc(store.Families(), func(f storednames.Family) bool { return fold.Case(f.Name) == family })
}

// memberShadow returns a shadow that has the directory place the object again. It is for one message
// only, or else two hosts could each remember the other as the owner.
func (f *Finder) memberShadow(name string) *Shadow {
	find := func(ctx context.Context) (*route, error) {
		r, err := f.askDirectory(ctx, name)
		// The new owner need not take this executable for a relay, so the sender must look again.
		if err == nil && r.link != nil && f.exe.gate != nil {
			return nil, f.exe.unknownReceiver(name)
		}
		return r, err
	}
	return &Shadow{exe: f.exe, name: name, find: find}
}

// keepOrder returns the object that is to take a message for o. That is the lookup relay while it
// may have earlier messages for o, which came before o was placed here.
func (r *linkReceiver) keepOrder(o *Object, receiver kqml.Value) *Object {
	if len(r.placing) > 0 {
		r.flush()
		if r.lookupRelay.Backlog() == 0 {
			clear(r.placing)
		}
	}
	if o == r.lookupRelay {
		r.notePlacing(receiver.String())
		return o
	}
	_, isBehind := r.placing[fold.Case(o.name)]
	hasOverflowed := len(r.placing) >= lookupRelayShadows && storednames.FamilyOf(o.name) != ""
	if isBehind || hasOverflowed {
		return r.lookupRelay
	}
	return o
}

func (r *linkReceiver) notePlacing(receiver string) {
	name, _ := names.Split(receiver)
	if len(r.placing) >= lookupRelayShadows || !r.exe.hostsFamilyOf(name) {
		return
	}
	id, err := storednames.IDOf(name)
	if err != nil {
		return
	}
	if r.placing == nil {
		r.placing = map[string]struct{}{}
	}
	r.placing[fold.Case(storednames.MemberName(storednames.FamilyOf(name), id))] = struct{}{}
}
