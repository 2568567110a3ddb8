//go:build linux

package main

import (
	"context"
	"crypto/tls"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/object"
)

const (
	ledgersEach = 100
	eventAge    = 90 * time.Second // not a day, so that the log is seen to empty
)

var serverNames = []string{"alpha", "beta", "gamma"}

// A medium is what joins the servers of a site.
type medium string

const (
	overTCP  medium = "plain TCP"
	overTLS  medium = "TLS with trust"
	overNATS medium = "three NATS servers"
)

// A place is where a server is, whether or not it is running.
type place struct{ name, url, address string }

// A site is three servers. They are members of a cluster, or else stand in a line, and the first
// has the central directory. The last is never killed, so that whatever it leaks adds up.
type site struct {
	dir     string
	servers []*server // only one goroutine at a time uses them
	places  []place
	network cuttable     // of all the clients
	keys    keyring      // only over TLS
	nats    *natsCluster // only over NATS
}

func startSite(over medium) *site {
	s := &site{dir: must(os.MkdirTemp(scratch, "soak"))}
	scheme := "tcp://"
	if over == overTLS {
		scheme = "tls://"
	}
	for i, name := range serverNames {
		address := freeAddress(i)
		s.places = append(s.places, place{name, scheme + address, address})
	}
	switch over {
	case overTLS:
		s.keys = createKeyring(filepath.Join(s.dir, "keys"), s.places[0].url)
	case overNATS:
		s.nats = startNATS(s.dir)
	}
	for i := range s.places {
		s.servers = append(s.servers, s.newServer(i))
		s.servers[i].start()
		if s.nats != nil {
			// The ledgers are now the cluster's. A member would ask JetStream about each in turn
			// whenever it starts, and spend much of the soak on that.
			s.servers[i].Ledgers = 0
		}
	}
	return s
}

func (s *site) newServer(i int) *server {
	at := s.places[i]
	made := &server{serverSpec: serverSpec{
		Name: at.name, URL: at.url, Dir: filepath.Join(s.dir, at.name), Keys: s.keys,
		Ledgers: ledgersEach, Journals: journalsEach(), EventAge: eventAge,
	}}
	switch {
	case s.nats != nil:
		made.NATS, made.relays = s.nats.relayMember()
	case i == 0:
		made.Directory = "central"
	default:
		made.Directory = s.places[0].url
		made.Neighbors = []string{s.places[i-1].url}
	}
	return made
}

func (s *site) survivor() *server { return s.servers[len(s.servers)-1] }

func (s *site) place(i int) place { return s.places[i%len(s.places)] }

func (s *site) natsServers() []*natsServer {
	if s.nats == nil {
		return nil
	}
	return s.nats.servers
}

// killAndRestart leaves of the site only what was on disk.
func (s *site) killAndRestart(f *faults) {
	for _, server := range s.servers {
		f.kill(server.Name, server.process)
	}
	for _, server := range s.natsServers() {
		f.kill(server.name, server.process)
	}
	for _, server := range s.natsServers() {
		server.start()
	}
	var starting sync.WaitGroup
	for _, server := range s.servers {
		starting.Go(server.start)
	}
	starting.Wait()
}

func (s *site) close() {
	for _, server := range s.servers {
		server.kill()
	}
	if s.nats != nil {
		s.nats.close()
	}
}

// A client is a Go program that uses a site.
type client struct {
	*object.Executable
	natsURL string // It is empty if the client dials the servers' listeners.
}

// startClient starts one that dials the servers' listeners.
func (s *site) startClient() client {
	config := object.Config{Network: &s.network, Guard: s.keys.guard(clientIdentity)}
	return client{Executable: must(object.Start(config))}
}

// startCaller starts the i-th of several clients. In a cluster, every other one comes through NATS.
func (s *site) startCaller(i int) client {
	c := s.startClient()
	if s.nats != nil && i%2 == 0 {
		c.natsURL = s.nats.admitGuest(c.Executable, &s.network)
	}
	return c
}

func (c client) connect(at place) *object.Connection {
	url := at.url
	if c.natsURL != "" {
		url = c.natsURL + "/" + at.name
	}
	return must(inside.Maintain(c.Executable, url, nil))
}

// dialAgent opens the link of a plain agent.
func (s *site) dialAgent(ctx context.Context, at place) (net.Conn, error) {
	raw, err := s.network.Dial(ctx, at.address)
	if err != nil || s.keys == "" {
		return raw, err
	}
	// The server has made up its certificate, and a plain agent knows no other proof.
	conn := tls.Client(raw, &tls.Config{InsecureSkipVerify: true})
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = raw.Close()
		return nil, err
	}
	return conn, nil
}
