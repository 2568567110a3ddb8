package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/bondkqml/bond/internal/sample/warehouse"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
	"github.com/bondkqml/bond/roles"
)

const voters = 10

var (
	voting = object.NewSubprotocol("voting")
	vote   = object.Ask[text, bool](voting, "vote")
	voter  = roles.NewRole[text, bool]("voter")

	inReach = roles.Where("distance(self.position, peer.position) < 20").Others()
)

func decide(_ context.Context, motion text) (bool, error) { return motion.Text == payload, nil }

func startNode(name string, resolver roles.Resolver, procedures ...object.Option) *roles.Node {
	exe := startBond(object.Config{Name: name, Listen: []string{"tcp://127.0.0.1:0"}, Procedures: procedures})
	node := must(roles.Host(exe, roles.Config{Resolver: resolver, Timeout: time.Second}))
	check(node.Set("position", []int{3, 4}))
	return node
}

// serveVoters starts a hub, and ten executables that vote both in sessions and when asked.
func serveVoters(resolver func(url string) roles.Resolver) func() string {
	return func() string {
		hub := startBond(object.Config{Listen: []string{"tcp://127.0.0.1:0"}})
		check(roles.HostLocations(hub, roles.ServerConfig{}))
		check(pubsub.Host(hub, pubsub.Config{NoWait: true}))
		for i := range voters {
			node := startNode(fmt.Sprint("voter", i), resolver(hub.URLs()[0]), object.HandleFunc(vote, decide))
			check(voter.Serve(node, decide))
			check(node.Flush(context.Background()))
		}
		return hub.URLs()[0]
	}
}

// sessionTime is the median in microseconds for a vote of ten. A session counts until
// every participant is known to be gone.
func sessionTime(system string) float64 {
	server, resolver := "voters", roles.Tables
	if system == "server" {
		server, resolver = "located-voters", roles.Server
	}
	address, stop := startServer(server)
	defer stop()
	node := startNode("chair", resolver(address))
	defer node.Executable().Close()
	poll := func() { pollBySession(node, voters) }
	poll()
	if system == "ask" { // by the links that the session has made
		var shadows []*object.Shadow
		for i := range voters {
			name := fmt.Sprint("voter", i)
			shadows = append(shadows, node.Executable().Peer(name).Shadow(name))
		}
		poll = func() { pollByAsking(shadows) }
	}
	return warmed(latency, poll)
}

func pollBySession(node *roles.Node, wanted int) {
	ctx := context.Background()
	session := must(voter.Start(ctx, node, inReach, text{payload}))
	for votes := 0; votes < wanted; {
		if event := must(session.Next(ctx)); event.Message {
			votes++
		} else if event.Kind != roles.Entered && event.Kind != roles.Complete {
			log.Fatal(event, event.Err)
		}
	}
	session.Close()
	<-session.Done()
}

// pollByAsking asks all before it waits for any.
func pollByAsking(shadows []*object.Shadow) {
	ctx := context.Background()
	var slots [voters]*object.Slot[bool]
	for i, to := range shadows {
		slots[i] = must(vote.Start(ctx, to, text{payload}))
	}
	for _, slot := range slots {
		if !must(slot.Next(ctx)) {
			log.Fatal("a vote came back as no")
		}
	}
}

// The nodes of a crowd stand in rows, so far apart that inReach holds the four next to each.
const (
	crowdSpacing    = 15
	crowdNeighbors  = 4
	crowdInitiators = 100
)

// crowdedSessionTime is the median in microseconds for a node to move a little and then hold a
// vote of its neighbours, whom a location server finds. As many nodes take turns at that in
// either crowd. One node in ten also keeps a session open, which the server must keep up to date.
func crowdedSessionTime(system string) float64 {
	columns, rows := 50, 40
	if *quick {
		columns, rows = 25, 20
	}
	if system == "two-hundred" {
		columns, rows = 20, 10
	}
	crowd := startCrowd(columns, rows)
	var inner []standingNode
	for _, n := range crowd {
		onEdge := n.column == 0 || n.column == columns-1 || n.row == 0 || n.row == rows-1
		if !onEdge {
			inner = append(inner, n)
		}
	}
	for i := 0; i < len(crowd); i += 10 {
		keepSessionOpen(crowd[i].Node)
	}
	turn := 0
	moveAndPoll := func() {
		n := inner[turn%crowdInitiators*len(inner)/crowdInitiators]
		turn++
		n.shift()
		pollBySession(n.Node, crowdNeighbors)
	}
	// The first session of each initiator makes its links.
	for range crowdInitiators {
		moveAndPoll()
	}
	return warmed(latency, moveAndPoll)
}

type standingNode struct {
	*roles.Node
	column, row int
}

// shift gives the node a new position, which is too near its place to change its neighbours.
func (n standingNode) shift() {
	x := float64(n.column*crowdSpacing) + rand.Float64()
	y := float64(n.row * crowdSpacing)
	check(n.Set("position", []float64{x, y}))
}

func startCrowd(columns, rows int) (crowd []standingNode) {
	listen := []string{"tcp://127.0.0.1:0"}
	hub := startBond(object.Config{Listen: listen})
	check(roles.HostLocations(hub, roles.ServerConfig{}))
	// All nodes share this process. With a long timeout, their idle sessions take little of its time.
	config := roles.Config{Resolver: roles.Server(hub.URLs()[0]), Timeout: time.Minute}
	for i := range columns * rows {
		exe := startBond(object.Config{Name: fmt.Sprint("node", i), Listen: listen})
		n := standingNode{Node: must(roles.Host(exe, config)), column: i % columns, row: i / columns}
		n.shift()
		check(voter.Serve(n.Node, decide))
		check(n.Flush(context.Background()))
		crowd = append(crowd, n)
	}
	return crowd
}

// keepSessionOpen returns once every neighbour has entered a session, which lasts as long as the process.
func keepSessionOpen(node *roles.Node) {
	session := must(voter.Start(context.Background(), node, inReach))
	for complete := false; !complete; {
		complete = must(session.Next(context.Background())).Kind == roles.Complete
	}
}

// votesPerLock also reports the location messages for each lock. Ten fleets of fifty run at
// once, so that both figures come from as many vehicles and locks, under the same load.
func votesPerLock(system string) float64 {
	all := 500
	if *quick {
		all = 100
	}
	config := warehouse.Config{Vehicles: all, Speed: 3}
	if system == "fifty" {
		config.Vehicles = 50
	}
	config.Executable = func(name string) object.Config {
		return object.Config{Name: name, Listen: []string{"tcp://127.0.0.1:0"}, Logger: slog.New(slog.DiscardHandler)}
	}
	var fleets []*warehouse.Warehouse
	for range all / config.Vehicles {
		config.Seed = rand.Uint64()
		fleets = append(fleets, must(warehouse.Start(config)))
	}
	after := func(locks int64) (sum warehouse.Totals) {
		for deadline := time.Now().Add(time.Minute); sum.Locks < locks; time.Sleep(5 * time.Millisecond) {
			if time.Now().After(deadline) {
				log.Fatalf("there were only %d locks in a minute", sum.Locks)
			}
			sum = warehouse.Totals{}
			for _, w := range fleets {
				t := w.Totals()
				sum.Locks += t.Locks
				sum.Votes += t.Votes
				sum.LocationMessages += t.LocationMessages
			}
		}
		return sum
	}
	first := int64(4 * all)
	last := int64(10 * all)
	if *quick {
		first = int64(all)
		last = int64(3 * all)
	}
	from := after(first)
	to := after(last)
	locks := float64(to.Locks - from.Locks)
	reportBeside(float64(to.LocationMessages-from.LocationMessages) / locks)
	return float64(to.Votes-from.Votes) / locks
}
