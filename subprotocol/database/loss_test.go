package database_test

import (
	"bytes"
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/subprotocol/database"
)

// A cut breaks the connection that next sends PostgreSQL a certain text.
type cut struct {
	at      string
	arrives bool   // the server still gets it
	forGood bool   // no other connection is made
	before  func() // if set, it runs first
}

// A proxy stands on loopback between the database's object and PostgreSQL.
type proxy struct {
	listener net.Listener
	next     atomic.Pointer[cut]

	mu    sync.Mutex
	conns []net.Conn
}

func behindProxy(t *testing.T) (*site, *proxy) {
	t.Parallel()
	return throughProxy(t)
}

func throughProxy(t *testing.T) (*site, *proxy) {
	s, p := onPostgres(t), &proxy{listener: is.Must(net.Listen("tcp", "127.0.0.1:0"))}
	address := is.Must(url.Parse(s.config.URL))
	server, query := address.Host, address.Query()
	query.Set("sslmode", "disable")
	address.Host, address.RawQuery = p.listener.Addr().String(), query.Encode()
	s.config.URL = address.String()
	go func() {
		for client, err := p.listener.Accept(); err == nil; client, err = p.listener.Accept() {
			go p.carry(client, is.Must(net.Dial("tcp", server)))
		}
	}()
	t.Cleanup(p.close)
	return s, p
}

func (p *proxy) close() {
	_ = p.listener.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		_ = conn.Close()
	}
}

func (p *proxy) carry(client, server net.Conn) {
	p.mu.Lock()
	p.conns = append(p.conns, client)
	p.mu.Unlock()
	defer server.(*net.TCPConn).CloseWrite() //nolint:errcheck // it may have gone
	go func() {
		defer server.Close()
		_, _ = io.Copy(client, server)
	}()
	for data := make([]byte, 1<<16); ; {
		n, err := client.Read(data)
		if err != nil {
			return
		}
		c := p.next.Load()
		if c != nil && bytes.Contains(data[:n], []byte(c.at)) && p.next.CompareAndSwap(c, nil) {
			if c.before != nil {
				c.before()
			}
			if c.forGood { // first, or the client could dial again in between
				p.close()
			}
			_ = client.Close()
			if !c.arrives {
				return
			}
		}
		_, _ = server.Write(data[:n])
	}
}

func TestALostConnectionIsAnErrorAndChangesNothing(t *testing.T) {
	s, p := behindProxy(t)
	suppliers := database.NewTable[supplier](s.serve().db, "supplier")
	both := []supplier{{1, "first"}, {2, "second"}}
	for _, c := range []cut{{at: "second"}, {at: "second", arrives: true}, {at: "commit"}} {
		p.next.Store(&c)
		is.Failure(t, is.Err(suppliers.Insert(t.Context(), both...)), database.ErrDisconnected)
		is.Equal(t, s.count("supplier"), 0)
	}

	p.next.Store(&cut{at: "commit", arrives: true}) // only its answer is lost, so it is no failure
	is.Equal(t, is.Must(suppliers.Insert(t.Context(), both...)), both)
	is.Equal(t, p.next.Load(), nil)
	is.Equal(t, s.count("supplier"), 2)
}

func TestACommitThatNobodyCanBeAskedAboutIsUndecided(t *testing.T) {
	s, p := behindProxy(t)
	s.config.Timeout = 4 * time.Second
	suppliers := database.NewTable[supplier](s.serve().db, "supplier")
	p.next.Store(&cut{at: "commit", arrives: true, forGood: true})
	is.Failure(t, is.Err(suppliers.Insert(t.Context(), supplier{1, "first"})), database.ErrUndecided)
	is.Failure(t, is.Err(suppliers.All(t.Context())), database.ErrDisconnected)
}

// Recovery from a crash resets the statistics, which is how Bond knows of it. A real crash
// would end the other tests' connections too. This does not run beside those that settle a doubt.
func TestACommitIsUndecidedIfTheServerHasRecoveredSince(t *testing.T) {
	s, p := throughProxy(t)
	suppliers := database.NewTable[supplier](s.serve().db, "supplier")
	reset := make(chan error, 1)
	p.next.Store(&cut{at: "commit", arrives: true, before: func() {
		reset <- is.Err(s.sql.Exec("SELECT pg_stat_reset_shared('bgwriter')"))
	}})
	is.Failure(t, is.Err(suppliers.Insert(t.Context(), supplier{1, "first"})), database.ErrUndecided, "restarted")
	is.OK(t, <-reset)
}

func TestAStreamThatLosesItsConnectionEndsWithAnError(t *testing.T) {
	s, p := behindProxy(t)
	s.exec("CREATE VIEW endless AS SELECT generate_series(1, 100000000) AS id")
	s.config.Tables, s.config.Versions = []string{"endless"}, nil
	finish := is.Must(begin(s, database.NewTable[supplier](s.serve().db, "endless").Stream(t.Context())))
	p.close()
	is.Failure(t, is.Err(finish()), database.ErrDisconnected)
}

func TestAWriteThatWaitsForALockGivesUp(t *testing.T) {
	onBoth(t, func(s *site) {
		s.config.Timeout = time.Second
		suppliers := s.addSuppliers(1)
		other := is.Must(s.sql.Begin())
		is.Must(other.Exec("UPDATE supplier SET name = 'held'"))
		is.Failure(s, is.Err(suppliers.DeleteAll(s.Context())), database.ErrOverdue, "1s")
		is.OK(s, other.Rollback())
		is.Equal(s, is.Must(suppliers.All(s.Context())), []supplier{{1, "supplier 1"}})
	})
}
