package bank_test

import (
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/internal/testing/natstest"
)

// lease is the shortest that a cluster takes, so that most outages end in a take-over.
const lease = time.Second

// jetStream is the back end of a cluster that keeps its objects in NATS. It runs in real time.
type jetStream struct {
	url    string
	cables map[string]*cable
}

func (j jetStream) configure(name string, config *bond.Config) {
	j.cables[name] = new(cable)
	config.Cluster.Config = j.cables[name].Config(j.url)
	config.Cluster.Options = append(config.Cluster.Options, nats.SetCustomDialer(j.cables[name]))
	config.Cluster.Lease = lease
	config.Cluster.Store = config.Store.Kinds != nil
	config.Store.Dir = ""
}

func (jetStream) mortals() []string { return serverNames }

func (j jetStream) isolate(name string, random *rand.Rand) (mend func()) {
	c := j.cables[name]
	if random.IntN(2) == 0 {
		c.Pull()
		return c.Plug
	}
	c.deaf.Lock()
	return c.deaf.Unlock
}

func (j jetStream) reset(name string, _ *rand.Rand) {
	j.cables[name].Pull()
	j.cables[name].Plug()
}

// A cable can also hold back what NATS says, so that a server's writes succeed but seem to time out.
type cable struct {
	natstest.Cable
	deaf sync.RWMutex
}

func (c *cable) Dial(network, address string) (net.Conn, error) {
	conn, err := c.Cable.Dial(network, address)
	if err != nil {
		return nil, err
	}
	return cableConn{conn, c}, nil
}

type cableConn struct {
	net.Conn
	cable *cable
}

func (c cableConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.cable.deaf.RLock()
	defer c.cable.deaf.RUnlock()
	return n, err
}

func TestPaymentsTakeEffectOnceOnNATS(t *testing.T) {
	forSeeds(t, is.Scaled(1, 6), func(t *testing.T, seed uint64) {
		url := natstest.Start(t, 1).URL()
		p := planFor(seed)
		p.harms = is.Scaled(5, 20)
		p.beat = lease * 6 / 10
		p.patience = 2 * time.Minute
		checkReport(t, newSimulation(t, p).run(jetStream{url, map[string]*cable{}}))
	})
}
