package database

import (
	"context"
	"database/sql"
	"errors"
	"iter"
	"time"

	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/object"
)

// A pool is the connections to one database.
type pool struct {
	*sql.DB
	*dialect
	timeout time.Duration
}

// A session is the pool, or one transaction.
type session interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// scan yields once for each row, which it has stored through the given pointers.
func scan(ctx context.Context, s session, query string, args []any, into ...any) iter.Seq[error] {
	return func(yield func(error) bool) {
		rows, err := s.QueryContext(ctx, query, args...)
		if err != nil {
			yield(err)
			return
		}
		defer rows.Close()
		for rows.Next() {
			if err := rows.Scan(into...); !yield(err) || err != nil {
				return
			}
		}
		if err := rows.Err(); err != nil {
			yield(err)
		}
	}
}

// scanLast is scan for a statement that gives one row at most.
func scanLast(ctx context.Context, s session, query string, args []any, into ...any) (found bool, err error) {
	for err = range scan(ctx, s, query, args, into...) {
		found = err == nil
	}
	return found, err
}

func affected(result sql.Result, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// explain gives a code to an error that has none. ctx is that of the failed work.
func (p pool) explain(ctx context.Context, err error) error {
	if own, ok := errors.AsType[*object.Error](err); ok {
		return own
	} else if err == nil {
		return nil
	} else if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return p.code(err).Errorf("%v", err)
}

func (p pool) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, p.timeout, ErrOverdue.Errorf("the database took more than %v", p.timeout))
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
	var id int64
	if err = f(work, tx); err == nil && p.transaction != "" {
		err = tx.QueryRowContext(work, p.transaction).Scan(&id)
	}
	if err != nil {
		return p.explain(work, err)
	}
	if err = tx.Commit(); err != nil && p.outcome != "" && p.code(err) == ErrDisconnected {
		return p.settleDoubt(ctx, id, p.explain(work, err))
	}
	return p.explain(work, err)
}

// settleDoubt asks the server, once it is back, whether a commit that got no answer was made.
func (p pool) settleDoubt(ctx context.Context, transaction int64, failure error) error {
	ctx, cancel := context.WithTimeout(ctx, p.timeout/4)
	defer cancel()
	for {
		var outcome string
		_ = p.QueryRowContext(ctx, p.outcome, transaction).Scan(&outcome) // any failure leaves it open
		switch {
		case outcome == "committed":
			return nil
		case outcome == "aborted":
			return failure
		case blocking.Sleep(ctx, 100*time.Millisecond) != nil:
			return ErrUndecided.Errorf("the change may or may not have been made: the commit got no answer: %v", failure)
		}
	}
}
