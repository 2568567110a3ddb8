package main

import (
	"encoding/json"
	"errors"
	"os"
	"sync"

	"github.com/bondkqml/bond/internal/sample/warehouse"
)

// A trace is a file with a line for each change, written as it happens.
type trace struct {
	onFailure func()

	mu   sync.Mutex
	file *os.File
	err  error
}

func createTrace(path string, onFailure func()) (*trace, error) {
	file, err := os.Create(path)
	return &trace{file: file, onFailure: onFailure}, err
}

func (t *trace) write(c warehouse.Change) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err == nil {
		t.err = json.NewEncoder(t.file).Encode(c)
	}
	if t.err != nil {
		t.onFailure()
	}
}

// close must follow the last write.
func (t *trace) close() error { return errors.Join(t.err, t.file.Close()) }
