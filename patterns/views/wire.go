package views

import (
	"time"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/views/internal/relation"
)

// This file has what a view and a source say to each other.

var (
	sourcing = object.NewSubprotocol("view-source", object.Doc("A table that views can follow."))

	askSchema = object.Ask[struct{}, relation.Schema](sourcing, "schema", object.Doc("Gives the table's name and columns."))
	follow    = object.StreamAll[followArgs, kqml.Value](sourcing, "follow", object.Doc("Opens a feed: numbered updates and answers, in the order in which they were made."))
	askPage   = object.Ask[feedArgs, page](sourcing, "page", object.Doc("Gives the next rows of the table as it was when a feed opened."))
	lookUp    = object.Tell[lookUpArgs](sourcing, "look-up", object.Doc("Has the rows with certain keys put on a feed."))
	taken     = object.Tell[takenArgs](sourcing, "taken", object.Doc("Answers a check on a feed, so that more may be sent."))
	mark      = object.Tell[markArgs](sourcing, "mark", object.Doc("Has a mark put on a feed, after every change that the table has now."))
)

type (
	feedArgs struct {
		Feed int64 `kqml:",required" doc:"The number that its follower has given the feed."`
	}
	followArgs struct {
		feedArgs
		Columns []relation.Column `doc:"Those to send, as schema gave them."`
		Beat    time.Duration     `doc:"How long the feed may be silent."`
		Bytes   int               `doc:"About how large a message may be."`
		Party   string            `kqml:",omitempty" doc:"The name under which to join the follower's negotiation."`

		Transactions bool `kqml:",omitempty" doc:"Send the rows of a transaction as one update, and not one by one."`
		Window       int  `kqml:",omitempty" doc:"About how many bytes may be sent that the follower has not taken."`
	}
	takenArgs struct {
		feedArgs
		Item int64 `kqml:",required" doc:"The number of the check."`
	}
	lookUpArgs struct {
		feedArgs
		ID      int64          `kqml:",required"`
		Columns []int          `kqml:",omitempty" doc:"Places among the feed's columns. With none, every row is wanted."`
		Keys    []relation.Key `kqml:",omitempty"`
	}
	markArgs struct {
		feedArgs
		ID int64 `kqml:",required"`
	}

	// A row is (ID cell ...).
	page struct {
		More bool `kqml:",omitempty"`
		Rows []kqml.Value
	}
)

// An item of a feed is (KIND NUMBER ...).
const (
	quiet    = "quiet"    // nothing has happened; it also opens the feed
	inserted = "inserted" // ROW, as an update of its own
	deleted  = "deleted"  // ROW, as an update of its own
	updating = "updating" // (DELETED-ROW ...) (INSERTED-ROW ...), with more of the same update to come
	updated  = "updated"  // (DELETED-ROW ...) (INSERTED-ROW ...)
	checking = "checking" // the follower is to say that it has taken this item
	finding  = "finding"  // ID ROW ..., with more to come
	found    = "found"    // ID ROW ...
	marked   = "marked"   // ID
)

// spaceOf names the tuplespace of a view's negotiation.
func spaceOf(view string) string { return view + ".space" }

// partSize is about how large a message of many rows may be.
func partSize(exe *object.Executable) int { return min(exe.Limits().MessageSize/4, 256<<10) }

func writeRow(r *relation.Row, columns []int) kqml.Value {
	items := append(make([]kqml.Value, 0, 16), kqml.Int(r.ID))
	for _, c := range columns {
		items = append(items, r.Cells[c])
	}
	return kqml.List(items...)
}

// writeRows writes the first rows, until they have about so many bytes, and returns the rest.
func writeRows(rows []*relation.Row, columns []int, bytes int) (written []kqml.Value, rest []*relation.Row) {
	for ; len(rows) > 0 && bytes > 0; rows = rows[1:] {
		row := writeRow(rows[0], columns)
		written = append(written, row)
		bytes -= len(row.String())
	}
	return written, rows
}

func readRow(v kqml.Value, width int) (*relation.Row, error) {
	items := make([]kqml.Value, 0, width+1)
	for item := range v.Clone().Items() {
		items = append(items, item)
	}
	if len(items) == width+1 {
		if id, ok := items[0].Int(); ok {
			return &relation.Row{ID: id, Cells: items[1:]}, nil
		}
	}
	return nil, fault.Errorf(object.ErrFailed, "%.80s is not an id and %d cells", v, width)
}
