package capture

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/base/blocking"
)

const (
	// heartbeat is how often a session shows the server that its source is alive.
	heartbeat = 500 * time.Millisecond

	// silenceLimit is how long the server keeps a session that has fallen silent, and its lock.
	silenceLimit = 20 * time.Second

	// A source may die while its session is idle, in a transaction, or in the middle of a message
	// in either direction. Each has its own timeout, and they all come to silenceLimit.
	timeouts = `SET idle_session_timeout = '20s'; SET idle_in_transaction_session_timeout = '20s'; SET tcp_user_timeout = '20s';
		SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 5; SET lock_timeout = '2s';`

	// lc_monetary decides what an amount of money means, so the session keeps the one that it began
	// with, and gives that to the trigger. Compiling the query that inspects the trigger would slow each poll.
	otherSettings = `SELECT set_config('lc_monetary', current_setting('lc_monetary'), false); SET jit = off`

	// A holder that has spoken during the two seconds of a wait for its lock is alive.
	holderIsAlive = `SELECT EXISTS (SELECT FROM pg_locks JOIN pg_stat_activity a USING (pid)
		WHERE locktype = 'advisory' AND granted AND a.datname = current_database() AND objsubid = 1
			AND (classid::bigint << 32 | objid::bigint) = $1 AND state_change > clock_timestamp() - interval '1.5s')`
)

// A connection is a source's connection to PostgreSQL. The server ends it soon after the source's
// machine has died, which frees its lock, so it sends a heartbeat between polls.
type connection struct {
	inUse sync.Mutex // inUse is held for each poll and each heartbeat.
	conn  *sql.Conn

	stop    context.CancelFunc
	stopped chan struct{}
}

func openConnection(ctx context.Context, db *sql.DB) (*connection, error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := conn.ExecContext(ctx, timeouts+otherSettings); err != nil {
		_ = conn.Close() // The connection may be broken already.
		return nil, err
	}
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	s := &connection{conn: conn, stop: stop, stopped: make(chan struct{})}
	go s.keepAlive(life)
	return s, nil
}

func (s *connection) keepAlive(life context.Context) {
	defer close(s.stopped)
	for blocking.Sleep(life, heartbeat) == nil {
		s.inUse.Lock()
		ctx, cancel := context.WithTimeout(life, silenceLimit)
		_ = s.conn.PingContext(ctx) // The next poll finds a connection that has broken.
		cancel()
		s.inUse.Unlock()
	}
}

// lock takes an advisory lock for as long as the session lasts. It gives up on a holder that is
// alive, and waits for the server to end the session of one that is silent.
func (s *connection) lock(ctx context.Context, key int64) error {
	giveUp := time.Now().Add(silenceLimit + 5*time.Second)
	for {
		_, refusal := s.conn.ExecContext(ctx, "SELECT pg_advisory_lock($1)", key)
		if !isLockTimeout(refusal) || time.Now().After(giveUp) {
			return refusal
		}
		var alive bool
		if err := s.conn.QueryRowContext(ctx, holderIsAlive, key).Scan(&alive); err != nil {
			return err
		}
		if alive {
			return refusal
		}
	}
}

func (s *connection) close() {
	s.stop()
	<-s.stopped
	_ = s.conn.Close() // The connection may be broken already.
}

type stateError interface {
	error
	SQLState() string
}

func isLockTimeout(err error) bool {
	const lockNotAvailable = "55P03"
	refusal, refused := errors.AsType[stateError](err)
	return refused && refusal.SQLState() == lockNotAvailable
}
