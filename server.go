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
	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
	"github.com/bondkqml/bond/subprotocol/control"
	"github.com/bondkqml/bond/subprotocol/security"
)

// joinTimeout is how long Start waits for the central directory and other dispatchers.
const joinTimeout = 2 * time.Second

// promptAnswerTimeout is how long Start keeps clients out while it waits for the central directory.
const promptAnswerTimeout = 200 * time.Millisecond

// A Server is an executable and the services on it. Close ends them all.
type Server struct {
	*object.Executable

	// Config is what the server was started with.
	Config Config

	Directory   *directory.Directory
	Facilitator *facilitator.Facilitator
	Store       *checkpoint.Store

	// Trust is nil unless trust is on.
	Trust *security.Trust

	// HTTPURL is where the gateway listens, or is empty.
	HTTPURL string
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
	if err := s.hostServices(config); err != nil {
		_ = s.Close() // The first error is the one to report.
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), joinTimeout)
	defer cancel()
	s.accept(ctx)
	if config.Dispatcher != nil && !config.Dispatcher.NoWait {
		// The dispatcher answers only once it has met the others, so the answer itself is not needed.
		_, _ = dispatch.AskOverview.Call(ctx, s.Local(dispatch.Name), struct{}{})
	}
	return s, nil
}

// accept lets clients in, and waits for the directory to hear of the server. A central directory
// that answers promptly is heard first, so that no client reaches a configured object by a name
// that another store owns.
func (s *Server) accept(ctx context.Context) {
	synced := false
	if s.Config.Cluster.URL == "" {
		prompt, cancel := context.WithTimeout(ctx, promptAnswerTimeout)
		defer cancel()
		synced = s.Directory.SyncChanges(prompt) == nil
	}
	if !s.Config.Hold {
		s.Accept()
	}
	if !synced {
		_ = s.Directory.SyncChanges(ctx) // If this fails, the directory logs why and keeps trying.
	}
}

// executableConfig returns the settings of the executable itself. It also sets s.Trust, which the
// executable needs from its start.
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
			own.Name = cmp.Or(own.Name, identity)
			if !strings.EqualFold(own.Name, identity) {
				return own, fmt.Errorf("an executable whose identity is %s cannot be named %s: give it that name, or none", identity, own.Name)
			}
		}
	}
	key := s.Config.stableKey()
	if own.Name == "" && key != "" {
		host, _ := os.Hostname() // If this fails, the name is made without it.
		own.Name = fmt.Sprintf("bond-%.4x", sha256.Sum256([]byte(host+"\x00"+key)))
	}
	// No client is let in until all the services are there.
	own.Hold = true
	own.Resident = slices.Concat(own.Resident, control.Resident(control.Config{Kinds: s.Config.Creatable, Trust: s.Trust}))
	return own, nil
}

// stableKey returns what tells a server from others on its host across restarts, if
// anything has to.
func (c Config) stableKey() string {
	if c.Store.Dir != "" {
		path, _ := filepath.Abs(c.Store.Dir) // If this fails, the server gets a made-up name.
		return path
	}
	for _, url := range c.Listen {
		address, err := transport.Parse(url)
		if c.Dispatcher != nil && err == nil && address.Port != "0" {
			return address.HostPort()
		}
	}
	return ""
}
