package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/object"
)

// maxClashes bounds those that one directory is asked for.
const maxClashes = 1000

// Clashes returns the names that several stores hold, in order. It asks each directory through one
// of its members. With an error it returns those of the directories that did answer.
func (f *Fleet) Clashes(ctx context.Context) ([]directory.Clash, error) {
	all, _ := f.Snapshot()
	clashes := []directory.Clash{}
	covered := map[string]bool{}   // These are the members of the directories that have answered.
	failures := map[string]error{} // The key is the executable's name.
	for _, e := range all {
		name := fold.Case(e.Name)
		if e.State != Up || covered[name] {
			continue
		}
		found, members, err := f.clashesAt(ctx, e.Name)
		if err != nil {
			failures[name] = fmt.Errorf("%s cannot say whether names clash: %w", e.Name, err)
			continue
		}
		clashes = append(clashes, found...)
		for _, m := range members {
			covered[fold.Case(m.Executable)] = true
		}
	}
	slices.SortStableFunc(clashes, func(a, b directory.Clash) int { return strings.Compare(fold.Case(a.Name), fold.Case(b.Name)) })
	for _, name := range slices.Sorted(maps.Keys(failures)) {
		if !covered[name] {
			return clashes, failures[name]
		}
	}
	return clashes, nil
}

// clashesAt returns nothing for an executable that has no directory, or one that keeps no stored names.
func (f *Fleet) clashesAt(ctx context.Context, executable string) ([]directory.Clash, []directory.Member, error) {
	w, err := f.wayTo(executable)
	if err != nil {
		return nil, nil, err
	}
	ctx, end := f.asRoutine(ctx)
	defer end()
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	var clashes []directory.Clash
	// Asking the resident spares the executable a dead letter.
	_, err = askFind.Call(ctx, w.shadow(observe.Resident), findArgs{directory.Name})
	if err == nil {
		clashes, err = directory.Clashes.Call(ctx, w.shadow(directory.Name), directory.ClashListing{Limit: maxClashes})
	}
	if errors.Is(err, object.ErrSorry) || errors.Is(err, object.ErrUnknownOperation) {
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, err
	}
	members, err := directory.Executables.Call(ctx, w.shadow(directory.Name), struct{}{})
	return clashes, members, err
}

// IsDemoObject reports whether a stored object is the one that serve --demo makes.
// Every demo server has it, so its name is bound to clash. It is false if the
// executable cannot be asked.
func (f *Fleet) IsDemoObject(ctx context.Context, executable, name string) bool {
	if !strings.EqualFold(name, demo.StoredName) {
		return false
	}
	sleepers, err := f.Objects(ctx, executable, observe.ObjectQuery{Match: demo.SleeperName})
	return err == nil && slices.ContainsFunc(sleepers.Items, func(o observe.Object) bool {
		return o.Name == demo.SleeperName && o.Kind == demo.SleeperName
	})
}
