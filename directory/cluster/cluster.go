package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"net"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/internal/seam"
	"github.com/bondkqml/bond/internal/transport"
	"github.com/bondkqml/bond/object"
)

const (
	// joinPatience outlasts an election among the servers, which takes up to 9 s.
	joinPatience  = 15 * time.Second
	leavePatience = 2 * time.Second
)

// A Cluster is one executable's part in a cluster. It ends with its executable. Its methods are
// safe for concurrent use.
type Cluster struct {
	*conn
	exe       *object.Executable
	tenant    transport.Tenant
	directory *directory.Directory
	js        jetstream.JetStream
	replicas  int
	names     *bucket

	door        door
	gateway     gateway
	lease       lease
	roll        roll
	claims      claims
	checkpoints checkpoints
	federation  federation
	someoneLeft chan struct{}

	spawning sync.Mutex
}

// Join makes exe a member of a cluster, and gives it a directory. When it returns, the names that
// exe has are claimed. After an error, close exe.
//
// If an executable of the same name has died, Join waits for its lease to end. If that one is
// alive the error is [object.ErrNameTaken].
func Join(ctx context.Context, exe *object.Executable, config Config) (*Cluster, error) {
	conn, err := connect(config, exe.Name(), memberRole, exe.Logger(), exe.Limits().Heartbeat)
	if err != nil {
		return nil, err
	}
	c := newCluster(conn, exe, config)
	if c.tenant, err = (*seam.Of(exe))(carrier{c}); err != nil {
		conn.close()
		return nil, err
	}
	if err := c.openBuckets(ctx, config); err != nil {
		return nil, err
	}
	inCluster := directory.Config{Policies: config.Policies}
	*seam.Of(&inCluster) = registry{c}
	if c.directory, err = directory.Host(exe, inCluster); err != nil {
		return nil, err
	}
	if err := c.hostDeputy(); err != nil {
		return nil, err
	} else if err := c.lease.acquire(ctx); err != nil {
		return nil, err
	}
	c.claims.noteAll()
	c.tenant.ClaimThrough(carrier{c})
	for _, task := range []func(context.Context){c.lease.keep, c.roll.follow, c.claims.maintain, c.lookAfterNext} {
		c.spawn(func() { task(c.ctx) })
	}
	if err := c.directory.Sync(ctx); err != nil {
		return nil, err
	}
	host, _, err := net.SplitHostPort(c.nats.ConnectedAddr()) // a connection in memory has none
	if err == nil && !transport.IsLoopback(host) && !c.nats.AuthRequired() && exe.Guard() == nil {
		c.log.Warn("NATS asks for no credentials, so anyone who reaches it can use every object")
	}
	return c, c.within(ctx, c.roll.catchUp) // by then, other servers know of its subscriptions
}

func newCluster(conn *conn, exe *object.Executable, config Config) *Cluster {
	c := &Cluster{conn: conn, exe: exe, replicas: config.Replicas, someoneLeft: make(chan struct{}, 1)}
	c.js, _ = jetstream.New(c.nats) // fails only for a bad option
	c.door = door{c: c, accepted: make(chan struct{})}
	c.gateway = gateway{c: c, seed: maphash.MakeSeed()}
	c.lease = lease{c: c}
	c.roll = roll{c: c, members: map[string]listing{}}
	c.claims = claims{
		c: c, wake: make(chan struct{}, 1), line: line{c: c},
		all: map[string]*claim{}, changed: map[string]change{}, yielded: map[string]bool{},
	}
	c.checkpoints = checkpoints{c: c, held: map[string]uint64{}, busy: map[string]chan struct{}{}}
	c.federation = federation{c: c, unreached: map[string]time.Time{}}
	return c
}

func (c *Cluster) openBuckets(ctx context.Context, config Config) (err error) {
	ctx, cancel := context.WithTimeout(ctx, joinPatience)
	defer cancel()
	if err := c.checkServer(ctx); err != nil {
		return err
	} else if c.lease.bucket, err = c.openBucket(ctx, "leases", cmp.Or(config.Lease, defaultLease)); err != nil {
		return err
	} else if life := c.lease.bucket.life; life < shortestLease {
		return fmt.Errorf("the bucket %s lets its keys live for %v; leases need %v or more", c.streamName("leases"), life, shortestLease)
	} else if config.Lease != 0 && config.Lease != life {
		c.log.Warn("the cluster keeps the lease that it was made with", "lease", life)
	}
	if c.names, err = c.openBucket(ctx, "names", 0); err == nil {
		c.checkpoints.bucket, err = c.openBucket(ctx, "objects", 0)
	}
	return err
}

// Directory returns the executable's.
func (c *Cluster) Directory() *directory.Directory { return c.directory }

// patience bounds one task's wait for JetStream.
func (c *Cluster) patience() time.Duration { return min(joinPatience, c.exe.Limits().Wait) }

func (c *Cluster) within(ctx context.Context, f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, c.patience())
	defer cancel()
	return f(ctx)
}

// spawn runs f on a goroutine that Close joins. It refuses once that has begun.
func (c *Cluster) spawn(f func()) bool {
	c.spawning.Lock()
	defer c.spawning.Unlock()
	if c.ctx.Err() != nil {
		return false
	}
	c.goroutines.Go(f)
	return true
}

// notice follows each change to the roll.
func (c *Cluster) notice(l listing) {
	c.federation.learn(string(l.Executable))
	if !l.Left {
		return
	}
	if again, _ := c.roll.named(string(l.Executable)); again.Run != l.Run {
		c.links.failTo(l.Run, errors.New("the other end has left the cluster"))
	}
	blocking.Nudge(c.someoneLeft)
}

// leave spares the others the wait for the lease to end.
func (c *Cluster) leave() {
	h, _ := c.lease.current()
	c.lease.stopServing()
	if h == (holder{}) || !c.nats.IsConnected() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), leavePatience)
	defer cancel()
	var farewell []byte
	if c.claims.leave(ctx) {
		farewell = encode(listing{holder: h, Left: true})
	}
	ctx, cancel = context.WithTimeout(context.Background(), leavePatience)
	defer cancel()
	if err := c.lease.rewrite(ctx, h, nil); err == nil {
		_ = c.writeListing(ctx, h, farewell) // or the member before it sees to that
	}
}

// carrier keeps the methods that only the executable calls out of the API.
type carrier struct{ *Cluster }

func (c carrier) URL() string { return c.urlOf(c.exe.Name()) }
func (c carrier) Accept()     { c.door.change(func() { close(c.door.accepted) }) }
func (c carrier) Refuse()     { c.door.change(func() { c.door.closed = true }) }

func (c carrier) Pending(name string) bool        { return c.claims.isPending(name) }
func (c carrier) Claim(ctx context.Context) error { return c.claims.sync(ctx) }

func (c carrier) Dial(ctx context.Context, a transport.Address) (transport.Carried, error) {
	return c.dial(ctx, a)
}

func (c carrier) Close() {
	c.spawning.Lock()
	c.cancel()
	c.spawning.Unlock()
	c.goroutines.Wait()
	c.leave()
	c.close()
}
