package store_test

import (
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/internal/testing/is"
)

type opener func(dir string, maxSize int) (*store.Store, error)

var openers = map[string]opener{"plain": store.Open, "logged": store.OpenLogged, "journaled": openJournaled}

func put(key, value string) store.Change {
	return store.Change{Bucket: "b", Key: key, Value: []byte(value)}
}

func deletion(key string) store.Change { return store.Change{Bucket: "b", Key: key} }

func contents(s *store.Store) map[string]string {
	all := map[string]string{}
	for _, key := range is.Must(s.Keys("b")) {
		all[key] = string(is.Must(s.Get("b", key)))
	}
	return all
}

// inOneCommit queues the changes as separate writes while the store is busy, and returns the
// outcome of each.
func inOneCommit(s *store.Store, changes ...store.Change) []error {
	outcomes := make([]error, len(changes))
	queueAll := func(error) {
		for i, c := range changes {
			_ = s.Queue(func() []store.Change { return []store.Change{c} }, func(err error) { outcomes[i] = err })
		}
	}
	queued := make(chan struct{})
	_ = s.Queue(func() []store.Change { return nil }, func(err error) {
		queueAll(err)
		close(queued)
	})
	<-queued
	_ = s.Write() // which ends after them
	return outcomes
}
