// Package bond assembles a whole server from the other packages, as bondexec
// serve does: an executable with a facilitator, a directory, a store, agent
// control and, if asked for, a dispatcher of events and agvents, databases,
// views, wrappers, a scheduler, trust and a place in a cluster. This is bondexec serve with one more kind:
//
//	func main() {
//		bond.Main(checkpoint.Of[Counter]{Kind: counterKind, Durable: true})
//	}
//
// [Start] gives the same server to a program that has other things to do.
//
// To learn Bond, start with package object, which is all that most programs need.
package bond

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/directory/facilitator"
	"github.com/bondkqml/bond/internal/dispatch"
	"github.com/bondkqml/bond/internal/transport"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/agvent"
	"github.com/bondkqml/bond/patterns/pubsub"
	"github.com/bondkqml/bond/patterns/views"
	"github.com/bondkqml/bond/roles"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
	"github.com/bondkqml/bond/subprotocol/control"
	"github.com/bondkqml/bond/subprotocol/database"
	"github.com/bondkqml/bond/subprotocol/scheduling"
	"github.com/bondkqml/bond/subprotocol/security"
	"github.com/bondkqml/bond/subprotocol/wrapper"
)

// joinPatience is how long Start waits for the central directory and other dispatchers.
const joinPatience = 2 * time.Second

// Config describes a server. With no Name, it is named for its identity, or
// else for its data directory, or as a dispatcher for its port, so that it keeps its
// name across restarts.
type Config struct {
	object.Config
	Directory   directory.Config
	Facilitator facilitator.Config
	Store       checkpoint.Config

	// Cluster, if it has a URL, puts the server on NATS. That then carries its links, keeps the
	// directory and the events, and joins the facilitators' patterns.
	Cluster ClusterConfig

	// Dispatcher, if not nil, makes it one. Its Dir, MaxBytes and Advertise are by
	// default those of Store and Directory.
	Dispatcher *pubsub.Config

	// Agvents bounds the behaviour that a dispatcher runs.
	Agvents agvent.Limits

	// Locations, if not nil, makes it a location server for role sessions.
	Locations *roles.ServerConfig

	// Databases and Wrappers each become an object. A database with no URL is a SQLite file in
	// the store's Dir. The program must import the drivers, as package database says.
	Databases []database.Config
	Wrappers  []wrapper.Config

	// Sources and Views each become an object too.
	Sources []views.SourceConfig
	Views   []views.Config

	// Scheduler, if not nil, makes it one. Its Dir is by default that of Store.
	Scheduler *scheduling.Config

	// Trust, if not nil, turns trust on.
	Trust *security.Config

	// Creatable names the kinds of the store that others may create, destroy,
	// copy, and move here or away.
	Creatable []string

	// Objects are made unless the store has them already.
	Objects []Object

	// Join holds the URLs of other facilitators, at which to offer the objects
	// that are there once Setup has run.
	Join []string

	// Setup, if not nil, adds objects before any client is let in.
	Setup func(*Server) error
}

// An Object is one that a server hosts in its store.
type Object struct {
	Name, Kind string
	State      any  // as for [checkpoint.Store.Add]
	Start      bool // it is an agent, to be started
}

// A Server is an executable and the services on it. Close ends them all.
type Server struct {
	*object.Executable
	Config      Config // as it was started
	Directory   *directory.Directory
	Facilitator *facilitator.Facilitator
	Store       *checkpoint.Store
	Trust       *security.Trust // nil unless trust is on
}

// Start runs a server. When it returns, the listeners are ready, and the central
// directory and the other dispatchers, if they are up, know of it.
func Start(config Config) (*Server, error) {
	s := &Server{Config: config}
	own, err := s.executableConfig()
	if err != nil {
		return nil, err
	}
	if s.Executable, err = object.Start(own); err != nil {
		return nil, err
	}
	if err := s.assemble(config); err != nil {
		_ = s.Close() // err says more
		return nil, err
	}
	if !config.Hold {
		s.Accept()
	}
	ctx, cancel := context.WithTimeout(context.Background(), joinPatience)
	defer cancel()
	_ = s.Directory.Sync(ctx) // it logs why not, and keeps trying
	if config.Dispatcher != nil && !config.Dispatcher.NoWait {
		_, _ = dispatch.AskOverview.Call(ctx, s.Local(dispatch.Name), struct{}{}) // answered once it has met the others
	}
	return s, nil
}

func (s *Server) executableConfig() (own object.Config, err error) {
	own = s.Config.Config
	if s.Config.Trust != nil {
		if own.Guard != nil {
			return own, errors.New("give a Trust or a Guard, not both")
		}
		trust := *s.Config.Trust
		trust.Network = cmp.Or(trust.Network, own.Network)
		if s.Trust, err = security.New(trust); err != nil {
			return own, err
		}
		own.Guard = s.Trust
		if identity := s.Trust.Name(); identity != security.Anonymous {
			if own.Name = cmp.Or(own.Name, identity); !strings.EqualFold(own.Name, identity) {
				return own, fmt.Errorf("an executable whose identity is %s cannot be named %s: give it that name, or none", identity, own.Name)
			}
		}
	}
	if place := s.Config.place(); own.Name == "" && place != "" {
		host, _ := os.Hostname() // a name does without
		own.Name = fmt.Sprintf("bond-%.4x", sha256.Sum256([]byte(host+"\x00"+place)))
	}
	own.Hold = true
	own.Resident = slices.Concat(own.Resident, control.Resident(control.Config{Kinds: s.Config.Creatable, Trust: s.Trust}))
	return own, nil
}

// place returns what tells a server from others on its host across restarts, if
// anything has to.
func (c Config) place() string {
	if c.Store.Dir != "" {
		path, _ := filepath.Abs(c.Store.Dir) // a name does without
		return path
	}
	for _, url := range c.Listen {
		if address, err := transport.Parse(url); c.Dispatcher != nil && err == nil && address.Port != "0" {
			return address.HostPort()
		}
	}
	return ""
}

func (s *Server) assemble(config Config) (err error) {
	if config.Trust != nil && config.Trust.Authority != nil {
		if err := config.Trust.Authority.Host(s.Executable); err != nil {
			return err
		}
	}
	if s.Facilitator, err = facilitator.Host(s.Executable, config.Facilitator); err != nil {
		return err
	}
	if err := s.hostDirectory(&config); err != nil {
		return err
	}
	config.Store.Accept = slices.Concat(config.Store.Accept, config.Creatable)
	if s.Store, err = checkpoint.Open(s.Executable, config.Store); err != nil {
		return err
	}
	if config.Dispatcher != nil {
		if err := pubsub.Host(s.Executable, config.dispatcher()); err != nil {
			return err
		} else if err := agvent.Host(s.Executable, config.Agvents); err != nil {
			return err
		}
	}
	if config.Locations != nil {
		if err := roles.HostLocations(s.Executable, *config.Locations); err != nil {
			return err
		}
	}
	if err := s.hostProviders(config); err != nil {
		return err
	}
	for _, o := range config.Objects {
		if err := s.host(o); err != nil {
			return fmt.Errorf("cannot host %s: %w", o.Name, err)
		}
	}
	if config.Setup != nil {
		if err := config.Setup(s); err != nil {
			return err
		}
	}
	for _, v := range config.Views { // Setup may have added their sources
		if _, err := views.Host(s.Executable, v); err != nil {
			return err
		}
	}
	if config.Scheduler != nil { // last, as it may go on with contracts that need the rest
		if _, err := scheduling.Host(s.Executable, s.scheduler()); err != nil {
			return err
		}
	}
	return s.join(config.Join)
}

func (s *Server) hostProviders(config Config) error {
	for _, d := range config.Databases {
		if d.URL == "" && config.Store.Dir != "" {
			d.URL = filepath.Join(config.Store.Dir, strings.ReplaceAll(strings.ToLower(d.Name), "/", "@")+".sqlite")
		}
		if _, err := database.Host(s.Executable, d); err != nil {
			return err
		}
	}
	for _, source := range config.Sources {
		if _, err := views.HostSource(s.Executable, source); err != nil {
			return err
		}
	}
	for _, w := range config.Wrappers {
		if _, err := wrapper.Host(s.Executable, w); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) scheduler() scheduling.Config {
	c := *s.Config.Scheduler
	if c.Dir = cmp.Or(c.Dir, s.Config.Store.Dir); c.Principal == nil && s.Trust != nil {
		c.Principal = s.Trust.Principal
	}
	return c
}

func (c Config) dispatcher() pubsub.Config {
	d := *c.Dispatcher
	d.NoWait = true
	if d.Dir, d.MaxBytes = cmp.Or(d.Dir, c.Store.Dir), cmp.Or(d.MaxBytes, c.Store.MaxBytes); len(d.Advertise) == 0 {
		d.Advertise = c.Directory.Advertise
	}
	return d
}

func (s *Server) host(wanted Object) error {
	ctx := context.Background()
	o, err := s.Store.Ensure(ctx, wanted.Name, wanted.Kind, wanted.State)
	if err != nil || !wanted.Start {
		return err
	}
	if here := o.Do(ctx, func(context.Context) error { return nil }) == nil; here { // neither moved nor damaged
		_, err = control.Start.Call(ctx, o.Shadow(), struct{}{})
	}
	return err
}

func (s *Server) join(urls []string) error {
	for _, url := range urls {
		guest, err := facilitator.Join(s.Executable, url)
		if err != nil {
			return err
		}
		for o := range s.Objects() {
			if err := guest.Offer(o); err != nil {
				return err
			}
		}
	}
	return nil
}
