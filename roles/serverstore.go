package roles

import (
	"context"
	"errors"
	"path/filepath"
	"strconv"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/store"
)

// This file lets a location server remember which nodes it has placed. After a
// restart it waits for those, as any of them may hold a lock.

const (
	nodeFolder = "locations"
	nodeFormat = 1

	nodesBucket  = "nodes" // Each key is a node's name, and the values are empty.
	formatBucket = "locations"
	formatKey    = "format"
)

// openStore has the server await the nodes that an earlier run had placed.
func (s *server) openStore(dir string) (err error) {
	path := filepath.Join(dir, nodeFolder)
	s.db, err = store.Open(path, 0)
	if err != nil {
		return err
	}
	if err := s.readStore(path); err != nil {
		return errors.Join(err, s.db.Close())
	}
	s.exe.AddHealthCheck(s.db.Failure)
	s.exe.Go(func(ctx context.Context) {
		<-ctx.Done()
		if err := s.db.Close(); err != nil {
			s.exe.Logger().Error("cannot close the location server's store", "error", err)
		}
	})
	return nil
}

func (s *server) readStore(path string) error {
	text, err := s.db.Get(formatBucket, formatKey)
	if err != nil {
		return err
	}
	if text == nil {
		return s.db.Write(store.Change{Bucket: formatBucket, Key: formatKey, Value: []byte(strconv.Itoa(nodeFormat))})
	}
	if string(text) != strconv.Itoa(nodeFormat) {
		return fault.Errorf(store.ErrNewer, "%s has format %.20s, from a newer release of Bond; this one reads format %d", path, text, nodeFormat)
	}
	names, err := s.db.Keys(nodesBucket)
	for _, name := range names {
		s.awaited[name] = true
		s.remembered[name] = true
	}
	s.knowsEarlierNodes = true
	return err
}

// remember returns once the store, if there is one, says whether a node is placed.
// It waits for the disk only when a node first comes, and when it goes.
func (s *server) remember(name string, placed bool) error {
	if s.db == nil || s.remembered[name] == placed {
		return nil
	}
	change := store.Change{Bucket: nodesBucket, Key: name}
	if placed {
		change.Value = []byte{}
	}
	if err := s.db.Write(change); err != nil {
		return err
	}
	if placed {
		s.remembered[name] = true
	} else {
		delete(s.remembered, name)
	}
	return nil
}

// wouldForget reports whether the server would not wait for a node after a restart.
// Such a node must not be told that a zone is exact, or it could take a lock that
// the next run knows nothing of.
func (s *server) wouldForget(name string) bool { return s.db == nil && !s.fleet[name] }
