package database

import (
	"context"
	"database/sql"
	"errors"
	"iter"
	"time"

	"github.com/bondkqml/bond/internal/service/fault"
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
	}
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return fault.Errorf(p.code(err), "%v", err)
}

func (p pool) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, p.timeout, fault.Errorf(ErrOverdue, "the database took more than %v", p.timeout))
}
