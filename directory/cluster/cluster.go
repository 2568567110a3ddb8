package cluster

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/internal/core/names"
	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/object"
)

const (
	// joinTimeout outlasts an election among the servers, which takes up to 9 s.
	joinTimeout  = 15 * time.Second
	leaveTimeout = 2 * time.Second
)

// A Cluster is one executable's part in a cluster. It ends with its executable. Its methods are
// safe for concurrent use.
type Cluster struct {
	*conn
	exe       *object.Executable
	tenant    names.Tenant
	directory *directory.Directory
	js        jetstream.JetStream
	replicas  int // replicas is as configured, where 0 stands for the default.
	// room is the number of bytes that all its streams share, or 0 if that is not known.
	room  atomic.Int64
	names *bucket

	// leaseReplicas is the default for the other streams. To ask a single server for three would
	// count three times against an account's room.
	leaseReplicas int

	objectsQuota, namesQuota *quota

	history     history
	recovery    recovery
	listener    listener
	gateway     gateway
	lease       lease
	memberList  memberList
	claims      claims
	local       localStore
	audit       audit
	checkpoints checkpoints
	waker       waker
	federation  federation
	someoneLeft chan struct{}

	// closing is set once the executable has begun to close.
	closing atomic.Bool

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
	c.tenant = inside.Executable(exe).Tenant()
	if err := inside.Executable(exe).Connector().SetCarrier(carrier{c}); err != nil {
		conn.close()
		return nil, fault.From(err)
	}
	if err := c.openBuckets(ctx, config); err != nil {
		return nil, err
	}
	if err := c.hostMemberObject(); err != nil {
		return nil, err
	}
	if c.directory, err = directory.Host(exe, directory.Config{Policies: config.Policies}); err != nil {
		return nil, err
	}
	if err := c.lease.acquire(ctx); err != nil {
		return nil, err
	}
	if err := c.recovery.listen(); err != nil {
		return nil, err
	}
	c.claims.noteAll()
	c.tenant.ClaimThrough(carrier{c})
	tasks := []func(context.Context){
		c.lease.keep,
		c.memberList.follow,
		c.claims.maintain,
		c.audit.maintain,
		c.watchNextMember,
		c.recovery.run,
	}
	for _, task := range tasks {
		c.spawn(func() { task(c.ctx) })
	}
	if err := c.directory.Sync(ctx); err != nil {
		return nil, err
	}
	exe.AddHealthCheck(c.lease.problem)
	exe.AddHealthCheck(c.roomProblem)
	exe.AddHealthCheck(c.history.problem)
	// A connection in memory has no address.
	host, _, err := net.SplitHostPort(c.nats.ConnectedAddr())
	isRemote := err == nil && !transport.IsLoopback(host)
	if isRemote && !c.nats.AuthRequired() && exe.Guard() == nil {
		c.log.Warn("NATS asks for no credentials, so anyone who reaches it can use every object")
	}
	// Once the member list has caught up, other servers know of this member's subscriptions.
	return c, c.within(ctx, c.memberList.catchUp)
}

func newCluster(conn *conn, exe *object.Executable, config Config) *Cluster {
	c := &Cluster{conn: conn, exe: exe, replicas: config.Replicas, someoneLeft: make(chan struct{}, 1)}
	c.js, _ = jetstream.New(c.nats) // This fails only for a bad option.
	c.listener = listener{c: c, accepted: make(chan struct{})}
	c.gateway = gateway{c: c, seed: maphash.MakeSeed()}
	c.lease = lease{c: c}
	c.history = history{c: c, checking: make(chan struct{}, 1)}
	c.recovery = recovery{c: c, due: c.rechecks.watch(), suspected: make(chan struct{}, 1)}
	c.memberList = memberList{c: c, members: map[string]listing{}}
	c.claims.init(c)
	c.local = localStore{c: c, saved: map[string]string{}, unsaved: map[string]string{}}
	c.audit = audit{c: c, wake: make(chan struct{}, 1)}
	c.checkpoints = checkpoints{c: c, held: map[string]heldRecord{}, busy: map[string]chan struct{}{}}
	c.waker.init(c)
	c.federation = federation{c: c, unreached: map[string]time.Time{}}
	return c
}

func (c *Cluster) openBuckets(ctx context.Context, config Config) error {
	life := cmp.Or(config.Lease, defaultLease)
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	if err := c.checkServer(ctx); err != nil {
		return err
	}
	if err := c.lease.open(ctx, life); err != nil {
		return err
	}
	if config.Lease != 0 && config.Lease != c.lease.life() {
		c.log.Warn("the cluster keeps the lease that it was made with", "lease", c.lease.life())
	}
	if err := c.learnRoom(ctx, config.Room); err != nil {
		return err
	}
	// The objects' bucket is made before that of the names, so it can be missing alone only if it
	// has been lost.
	hasNames, err := c.hasBucket(ctx, "names")
	if err != nil {
		return err
	}
	hasObjects, err := c.hasBucket(ctx, "objects")
	if err != nil {
		return err
	}
	if hasNames && !hasObjects {
		c.history.unreported = causeEmptied
	}
	c.checkpoints.bucket, err = c.openBucket(ctx, "objects", 0)
	if err != nil {
		return err
	}
	c.names, err = c.openBucket(ctx, "names", 0)
	if err != nil {
		return err
	}
	c.objectsQuota = newQuota(c.checkpoints.bucket, objectsHeadroom)
	c.namesQuota = newQuota(c.names, namesHeadroom)
	return c.retry(ctx, c.history.check)
}

// Directory returns the executable's directory.
func (c *Cluster) Directory() *directory.Directory { return c.directory }

// taskTimeout bounds one task's wait for JetStream.
func (c *Cluster) taskTimeout() time.Duration { return min(joinTimeout, c.exe.Limits().Wait) }

// within calls f with a context that ends after the task timeout.
func (c *Cluster) within(ctx context.Context, f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, c.taskTimeout())
	defer cancel()
	return f(ctx)
}

// spawn runs f on a goroutine that Close waits for. It reports false once closing has begun.
func (c *Cluster) spawn(f func()) bool {
	c.spawning.Lock()
	defer c.spawning.Unlock()
	if c.ctx.Err() != nil {
		return false
	}
	c.goroutines.Go(f)
	return true
}

// notice follows each change to the member list.
func (c *Cluster) notice(l listing) {
	c.federation.learn(string(l.Executable))
	if l.Wakes {
		c.waker.sweepAll()
	}
	if !l.Left {
		return
	}
	if again, _ := c.memberList.named(string(l.Executable)); again.Run != l.Run {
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
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	c.history.leave(ctx)
	var last []byte
	if c.claims.leave(ctx) {
		last = encode(listing{holder: h, Left: true})
	}
	ctx, cancel = context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	if err := c.lease.rewrite(ctx, h, nil); err == nil {
		// If this fails, the member before it in the ring removes the listing.
		_ = c.writeListing(ctx, h, last)
	}
}
