package directory

import (
	"cmp"
	"context"
	"iter"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/base/page"
	"github.com/bondkqml/bond/internal/core/access"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file has what an operator can ask the object named [Name] about stored objects' names.

const administrationName = "directory-administration"

var (
	// Clashes answers with a page of the names that several stores hold, in order of name.
	Clashes = object.Ask[ClashListing, []Clash](searching, "clashes", object.Doc("Lists a page of the names that several stores hold."))

	administration = object.NewSubprotocol(administrationName)

	// Release frees the names of the stored objects of an executable that is gone for good, and
	// answers with their number. The error is [object.ErrDenied] if the executable is up, and
	// [object.ErrSorry] if the directory keeps nothing for it. With trust on, the caller must
	// also be allowed this operation on the executable's name.
	Release = object.Achieve[ReleaseArgs, int](administration, "release", object.Doc("Frees the names of an executable that is gone for good."))
)

// A Clash is a name under which several executables each have a stored object.
type Clash struct {
	Name kqml.Symbol `json:"name"`

	// Owner had the name first, and keeps it.
	Owner kqml.Symbol `json:"owner"`

	// Others have objects that are reached only as name@executable.
	Others []kqml.Symbol `json:"others"`
}

// A ClashListing asks for one page of clashes.
type ClashListing struct {
	After string `kqml:",omitempty"` // After is the last name of the page before.
	Limit int    `kqml:",omitempty"` // Limit is 10,000 at most, and by default.
}

// ReleaseArgs names the executable whose names are to be freed.
type ReleaseArgs struct {
	Executable kqml.Symbol `kqml:",required"`
}

func (l ClashListing) pageOf(all iter.Seq[Clash]) ([]Clash, error) {
	if l.Limit < 0 {
		return nil, fault.Errorf(object.ErrBadArgument, "the limit of a listing cannot be negative: %d", l.Limit)
	}
	after := fold.Case(l.After)
	later := func(yield func(Clash) bool) {
		for c := range all {
			if fold.Case(c.Name) > after && !yield(c) {
				return
			}
		}
	}
	inOrder := func(a, b Clash) int { return cmp.Compare(fold.Case(a.Name), fold.Case(b.Name)) }
	return page.First(later, min(cmp.Or(l.Limit, maxPage), maxPage), inOrder), nil
}

// handleRelease binds [Release] to a function that waits. Every member may use the directory's
// objects, so the right to release is checked against the name of the executable as well.
func handleRelease(d *Directory, release func(context.Context, ReleaseArgs) (int, error)) object.Option {
	return object.HandleLater(Release, func(_ any, ctx context.Context, args ReleaseArgs, reply object.Reply[int]) error {
		caller := object.PrincipalOf(ctx)
		if caller != nil && !caller.May(string(args.Executable), administrationName, "release") {
			access.Report(d.exe.Logger(), caller, access.Denial{Object: string(args.Executable), Subprotocol: administrationName, Operation: "release"})
			return fault.Errorf(object.ErrDenied, "%s may not use release (%s) of %.80s", caller.Name(), administrationName, args.Executable)
		}
		return later(d, reply, func(ctx context.Context) (int, error) { return release(ctx, args) })
	})
}
