//go:build linux

package main

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/bondkqml/bond/directory/cluster"
	"github.com/bondkqml/bond/object"
)

// lease is well below the default, so that many faults outlast it and end in a take-over.
const lease = 6 * time.Second

// A natsCluster is three nats-server processes with the settings of docs/nats.conf. Their routes
// to each other, and the members' connections to them, all go through relays.
type natsCluster struct {
	servers  []*natsServer
	password string
	relays   []*relay
	deadEnd  *relay // It is always cut.
}

// A natsServer is the parent's handle on one.
type natsServer struct {
	*process
	name, address, routeAddress string
	dir                         string // It runs here, as the settings name a relative store_dir.
	command, environment        []string
	relays                      []*relay // These carry all of its routes. A cut leaves it its clients.
}

func startNATS(dir string) *natsCluster {
	program := filepath.Join(dir, "nats-server")
	runGo("build", "-o", program, "github.com/nats-io/nats-server/v2")
	settings := filepath.Join(runGo("list", "-m", "-f", "{{.Dir}}", "github.com/bondkqml/bond"), "docs", "nats.conf")

	c := &natsCluster{password: "p" + rand.Text()} // The server would read a leading digit as a number.
	// Servers also dial the address that another advertises. That must not lead round the relays.
	c.deadEnd = startRelay("")
	c.deadEnd.cut()
	for i := range 3 {
		c.servers = append(c.servers, &natsServer{
			name:         fmt.Sprint("nats-", i+1),
			dir:          must(os.MkdirTemp(dir, "nats")),
			address:      freeAddress(10 + i),
			routeAddress: freeAddress(20 + i),
			environment:  []string{"BOND_MEMBER_PASSWORD=" + c.password, "BOND_GUEST_PASSWORD=" + c.password},
		})
	}
	for _, s := range c.servers {
		host, port, err := net.SplitHostPort(s.address)
		check(err)
		s.command = []string{
			program, "--config", settings, "--name", s.name, "--addr", host, "--port", port,
			"--cluster_name", "soak", "--cluster", "nats://" + s.routeAddress, "--routes", c.relayRoutes(s),
			"--cluster_advertise", c.deadEnd.address(), "--no_advertise",
		}
		s.checkSettings()
		s.start()
	}
	return c
}

// runGo runs the go command in this module, and returns what it printed.
func runGo(arguments ...string) string {
	cmd := exec.Command("go", arguments...)
	cmd.Stderr = os.Stderr
	return strings.TrimSpace(string(must(cmd.Output())))
}

// relayRoutes returns the URLs by which a server is to reach the others.
func (c *natsCluster) relayRoutes(from *natsServer) string {
	var urls []string
	for _, to := range c.servers {
		if to == from {
			continue
		}
		r := startRelay(to.routeAddress)
		c.relays = append(c.relays, r)
		from.relays = append(from.relays, r)
		to.relays = append(to.relays, r)
		urls = append(urls, "nats://"+r.address())
	}
	return strings.Join(urls, ",")
}

// relayMember returns the URL by which one more member is to join, and the relays that it names.
func (c *natsCluster) relayMember() (url string, relays []*relay) {
	var addresses []string
	for _, to := range c.servers {
		r := startRelay(to.address)
		relays = append(relays, r)
		addresses = append(addresses, r.address())
	}
	c.relays = append(c.relays, relays...)
	return c.url("member", addresses), relays
}

func (c *natsCluster) url(user string, addresses []string) string {
	return fmt.Sprintf("nats://%s:%s@%s", user, c.password, strings.Join(addresses, ","))
}

func (c *natsCluster) guestURL() string {
	var addresses []string
	for _, s := range c.servers {
		addresses = append(addresses, s.address)
	}
	return c.url("guest", addresses)
}

// warmUp has a member open the eight inner links on which it serves plain NATS requests, as those
// of a take-over are. It opens each when a receiver's name first leads to it, and then keeps it.
func (c *natsCluster) warmUp(member string) {
	conn := must(nats.Connect(c.url("guest", []string{c.servers[0].address})))
	defer conn.Close()
	for i := range 200 {
		subject := fmt.Sprintf("bond.default.at.%s.nobody-%d", member, i)
		must(conn.Request(subject, []byte("(ask-one :content (get value))"), answerTimeout))
	}
}

// admitGuest lets exe dial the members, and returns the URL to which their names are added.
func (c *natsCluster) admitGuest(exe *object.Executable, network *cuttable) string {
	config := cluster.Config{URL: c.guestURL(), Options: []nats.Option{nats.SetCustomDialer(natsDialer{network})}}
	insist(func() error { return cluster.Connect(exe, config) })
	return config.URL
}

// A natsDialer makes a guest's connection one of those that are reset.
type natsDialer struct{ network *cuttable }

func (d natsDialer) Dial(_, address string) (net.Conn, error) {
	return d.network.Dial(background, address)
}

// close must follow the end of the members.
func (c *natsCluster) close() {
	for _, s := range c.servers {
		s.kill()
	}
	for _, r := range c.relays {
		r.close()
	}
	c.deadEnd.close()
}

func (s *natsServer) newCommand() *exec.Cmd {
	cmd := childCommand(s.command[0], s.command[1:]...)
	cmd.Dir = s.dir
	cmd.Env = s.environment
	return cmd
}

// checkSettings ends the run at once, and in the server's words, if it would refuse to start.
func (s *natsServer) checkSettings() {
	cmd := s.newCommand()
	cmd.Args = append(cmd.Args, "-t")
	if words, err := cmd.CombinedOutput(); err != nil {
		fatalf("%s refuses its settings: %v\n%s", s.name, err, words)
	}
}

// start returns once the server listens. JetStream takes longer.
func (s *natsServer) start() {
	cmd := s.newCommand()
	if *verbose {
		cmd.Stderr = os.Stderr
	}
	check(cmd.Start())
	s.process = &process{cmd: cmd}
	insist(func() error {
		conn, err := net.DialTimeout("tcp", s.address, time.Second)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}
