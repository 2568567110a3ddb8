package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/bondkqml/bond/directory/cluster"
	"github.com/bondkqml/bond/object"
)

func startClusterBroker() *server.Server {
	return startNATS(&server.Options{JetStream: true, StoreDir: os.Getenv(scratchVariable)})
}

func serveBareNATS() string { return echoThrough(startClusterBroker()) }

// serveMember joins its broker in memory, as the bare subscriber does.
func serveMember() string {
	broker := startClusterBroker()
	exe := startBond(object.Config{Name: "server"})
	must(exe.Add("echo", echoKind, &echoer{}))
	must(cluster.Join(context.Background(), exe, cluster.Config{URL: broker.ClientURL(), Options: []nats.Option{nats.InProcessServer(broker)}}))
	return broker.ClientURL()
}

func dialMember(address string) client {
	ctx := context.Background()
	exe := startBond(object.Config{Name: "client"})
	must(cluster.Join(ctx, exe, cluster.Config{URL: address}))
	return bondClient{must(exe.Find(ctx, "echo"))}
}

// hush silences warnings, such as that the broker has been stopped.
func hush() { slog.SetLogLoggerLevel(slog.LevelError) }

func natsAskRate(system string) float64 {
	name := map[string]string{"bond": "member", "nats": "bare-nats"}[system]
	_, remove := scratch()
	defer remove()
	address, stop := startServer(name)
	defer stop()
	defer hush()
	return warmed(askRate, systems[name].dial(address))
}

// A fleet is a broker and its members, all in this process but joined over loopback.
type fleet struct {
	broker             *server.Server
	members, namesEach int
	lease              time.Duration
}

// clusterCosts returns the time to join, and reports the time to find a name and
// the idle traffic beside it, since a cluster is slow to build.
func clusterCosts(system string) float64 {
	_, remove := scratch()
	defer remove()
	f := fleet{broker: startClusterBroker(), members: 100, namesEach: 1000, lease: 15 * time.Second}
	defer f.broker.Shutdown()
	defer hush()
	window := f.lease // in which every periodic task has its turn
	if *quick {
		f.members = 20
		f.namesEach = 20
		f.lease = 4 * time.Second
		window = f.lease / 6 // one renewal each
	}
	if system == "five" {
		f.members = 5
	}
	for member := range f.members {
		f.join(fmt.Sprintf("member-%03d", member), member*f.namesEach, f.namesEach)
	}
	reportBeside(f.idleTraffic(window))
	reportBeside(f.findTime())
	return f.joinTime()
}

func objectName(i int) string { return fmt.Sprintf("object-%06d", i) }

// join returns a new member once its names, numbered from first, are claimed.
func (f fleet) join(name string, first, names int) *object.Executable {
	exe := startBond(object.Config{Name: name})
	for i := range names {
		must(exe.Add(objectName(first+i), echoKind, &echoer{}))
	}
	must(cluster.Join(context.Background(), exe, cluster.Config{URL: f.broker.ClientURL(), Lease: f.lease}))
	return exe
}

// idleTraffic is the payload bytes a second, in and out, that the broker counts for each member.
func (f fleet) idleTraffic(window time.Duration) float64 {
	carried := func() (bytes int64) {
		for _, conn := range must(f.broker.Connz(nil)).Conns {
			bytes += conn.InBytes + conn.OutBytes
		}
		return bytes
	}
	time.Sleep(*span / 2) // for news of the last member to spread
	before := carried()
	start := time.Now()
	time.Sleep(window)
	return float64(carried()-before) / time.Since(start).Seconds() / float64(f.members)
}

// findTime is the median in microseconds. The names are spread over all the
// members, and none is sought twice, so no cache can help.
func (f fleet) findTime() float64 {
	exe := f.join("seeker", 0, 0)
	defer func() { check(exe.Close()) }()
	times := make([]float64, f.namesEach)
	for i := range times {
		name := objectName(i%f.members*f.namesEach + i)
		start := time.Now()
		must(exe.Find(context.Background(), name))
		times[i] = time.Since(start).Seconds() * 1e6
	}
	return median(times)
}

// joinTime is the median in milliseconds, for an executable with one name.
func (f fleet) joinTime() float64 {
	times := make([]float64, 5)
	for i := range times {
		start := time.Now()
		exe := f.join(fmt.Sprint("newcomer-", i), f.members*f.namesEach+i, 1)
		times[i] = time.Since(start).Seconds() * 1e3
		check(exe.Close())
		time.Sleep(*span / 10) // for the others to take note
	}
	return median(times)
}
