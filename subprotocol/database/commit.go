package database

import (
	"context"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/service/fault"
)

// This file makes a change, and reports it as it ended.

// serverRun is SQL for text that changes when PostgreSQL starts, and when it recovers from the
// crash of one of its processes, which discards its statistics. An operator who resets those
// changes it too, and that can only leave an outcome undecided.
const serverRun = `concat(pg_postmaster_start_time(), ' ', pg_stat_get_bgwriter_stat_reset_time())`

// A transactionID singles out a transaction on PostgreSQL. The number alone does not, as a
// server that has lost a transaction in a crash gives its number to another.
type transactionID struct {
	number int64
	run    string
}

// write makes all of f's changes, or none.
func (p pool) write(ctx context.Context, f func(context.Context, session) error) error {
	work, cancel := p.bounded(ctx)
	defer cancel()
	tx, err := p.BeginTx(work, nil)
	if err != nil {
		return p.explain(work, err)
	}
	defer tx.Rollback() //nolint:errcheck // a connection that cannot is closed, which does the same
	if err := f(work, tx); err != nil {
		return p.explain(work, err)
	}
	if p.dialect == sqlite { // Its answer to a commit cannot be lost.
		return p.explain(work, tx.Commit())
	}

	var id transactionID
	if err := tx.QueryRowContext(work, "SELECT txid_current(), "+serverRun).Scan(&id.number, &id.run); err != nil {
		return p.explain(work, err)
	}
	err = tx.Commit()
	if err == nil || p.code(err) == ErrConstraint {
		return p.explain(work, err)
	}
	// Even an error from the server, about its disk say, may have come after the commit was logged.
	return p.resolveCommit(ctx, id, p.explain(work, err))
}

// resolveCommit asks the server, once it is back, whether a commit that seemed to fail was made.
func (p pool) resolveCommit(ctx context.Context, id transactionID, failure error) error {
	ctx, cancel := context.WithTimeout(ctx, p.timeout/4)
	defer cancel()
	for {
		var outcome, run string
		_ = p.QueryRowContext(ctx, "SELECT txid_status($1), "+serverRun, id.number).Scan(&outcome, &run) // Any failure leaves it open.
		switch {
		case outcome == "aborted":
			// The number is given again only if ours was lost, so it does not matter whose this is.
			return failure
		case outcome == "committed" && run == id.run:
			return nil
		case outcome == "committed":
			return fault.Errorf(ErrUndecided, "the change may or may not have been made: the server restarted during the commit: %v", failure)
		case blocking.Sleep(ctx, 100*time.Millisecond) != nil:
			return fault.Errorf(ErrUndecided, "the change may or may not have been made: the commit got no answer: %v", failure)
		}
	}
}
