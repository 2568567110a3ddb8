// Package bond assembles a whole server from the other packages, as bondexec
// serve does: an executable with a facilitator and a directory.
//
//	server, err := bond.Start(bond.Config{
//		Config:    object.Config{Listen: []string{"tcp://127.0.0.1:6200"}},
//		Directory: directory.Config{Central: true},
//	})
//	defer server.Close()
//	_, err = server.Add("counter", counterKind, &Counter{})
//
// To learn Bond, start with package object, which is all that most programs need.
package bond

import (
	"context"
	"time"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/directory/facilitator"
	"github.com/bondkqml/bond/object"
)

// joinPatience is how long Start waits for the central directory.
const joinPatience = 2 * time.Second

// Config describes a server.
type Config struct {
	object.Config
	Directory   directory.Config
	Facilitator facilitator.Config

	// Join holds the URLs of other facilitators, at which to offer the objects
	// that are there once Setup has run.
	Join []string

	// Setup, if not nil, adds objects before any client is let in.
	Setup func(*Server) error
}

// A Server is an executable and the services on it. Close ends them all.
type Server struct {
	*object.Executable
	Directory   *directory.Directory
	Facilitator *facilitator.Facilitator
}

// Start runs a server. When it returns, the listeners are ready and, if the
// central directory is up, the objects can be found through it.
func Start(config Config) (*Server, error) {
	held := config.Hold
	config.Hold = true
	exe, err := object.Start(config.Config)
	if err != nil {
		return nil, err
	}
	s := &Server{Executable: exe}
	if err := s.assemble(config); err != nil {
		_ = exe.Close() // err says more
		return nil, err
	}
	if !held {
		exe.Accept()
	}
	ctx, cancel := context.WithTimeout(context.Background(), joinPatience)
	defer cancel()
	_ = s.Directory.Sync(ctx) // it logs why not, and keeps trying
	return s, nil
}

func (s *Server) assemble(config Config) (err error) {
	if s.Facilitator, err = facilitator.Host(s.Executable, config.Facilitator); err != nil {
		return err
	}
	if s.Directory, err = directory.Host(s.Executable, config.Directory); err != nil {
		return err
	}
	if config.Setup != nil {
		if err := config.Setup(s); err != nil {
			return err
		}
	}
	for _, url := range config.Join {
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
