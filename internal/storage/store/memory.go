package store

import "sync"

// InMemory returns a store that lasts only as long as the process.
func InMemory() *Store { return start(&memory{values: map[place][]byte{}}) }

type place struct{ bucket, key string }

type memory struct {
	mu     sync.RWMutex
	values map[place][]byte
}

func (m *memory) get(bucket, key string) ([]byte, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.values[place{bucket, key}], nil
}

func (m *memory) keys(bucket, after string, limit int) (keys []string, _ error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for p := range m.values {
		if p.bucket == bucket && p.key > after {
			keys = append(keys, p.key)
		}
	}
	return firstKeys(keys, limit), nil
}

func (m *memory) apply(changes []Change) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range changes {
		if c.Value == nil {
			delete(m.values, place{c.Bucket, c.Key})
		} else {
			m.values[place{c.Bucket, c.Key}] = c.Value
		}
	}
	return nil
}

func (m *memory) close() error { return nil }
