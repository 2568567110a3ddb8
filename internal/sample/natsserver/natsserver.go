// Package natsserver runs NATS servers within this process, on loopback, for tests and examples.
package natsserver

import (
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const startTimeout = 30 * time.Second

// Servers are one, or several in a cluster.
type Servers []*server.Server

// Start runs n servers with JetStream, which keep their data in dir. Each of adjust may change
// their options. It returns once they take streams.
func Start(dir string, n int, adjust ...func(*server.Options)) (all Servers, err error) {
	for range 3 { // a port that was free may have been taken since
		if all, err = start(dir, n, adjust); err == nil {
			return all, nil
		}
		all.Stop()
	}
	return nil, err
}

func start(dir string, n int, adjust []func(*server.Options)) (all Servers, err error) {
	ports := make([]int, n)
	routes := make([]string, n)
	for i := range n {
		if ports[i], err = freePort(); err != nil {
			return nil, err
		}
		routes[i] = fmt.Sprint("nats://127.0.0.1:", ports[i])
	}
	for i := range n {
		options := new(server.Options)
		options.JetStream = true
		for _, f := range adjust {
			f(options)
		}
		options.ServerName = fmt.Sprint("n", i+1)
		options.Host = "127.0.0.1"
		options.Port = server.RANDOM_PORT
		options.StoreDir = filepath.Join(dir, options.ServerName)
		options.NoSigs = true
		options.NoLog = true
		if n > 1 {
			options.Cluster = server.ClusterOpts{Name: "bond", Host: "127.0.0.1", Port: ports[i]}
			options.Routes = server.RoutesFromStr(strings.Join(routes, ","))
		}
		s, err := server.NewServer(options)
		if err != nil {
			return all, err
		}
		all = append(all, s)
		s.Start()
		if !s.ReadyForConnections(startTimeout / 3) {
			return all, errors.New("a NATS server did not start")
		}
	}
	for deadline := time.Now().Add(startTimeout); n > 1 && !all.formed(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			return all, errors.New("the NATS servers did not elect a leader")
		}
	}
	return all, nil
}

func freePort() (int, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return l.Addr().(*net.TCPAddr).Port, l.Close()
}

func (all Servers) formed() bool {
	return slices.ContainsFunc(all, func(s *server.Server) bool { return len(s.JetStreamClusterPeers()) == len(all) })
}

// URL names them all.
func (all Servers) URL() string {
	var addresses []string
	for _, s := range all {
		addresses = append(addresses, s.Addr().String())
	}
	return "nats://" + strings.Join(addresses, ",")
}

// Stop returns once they have all stopped.
func (all Servers) Stop() {
	for _, s := range all {
		s.Shutdown()
		s.WaitForShutdown()
	}
}
