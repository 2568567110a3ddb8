package core

// A killable is a store or a carrier that can be cut off from the world at once. Close follows Kill.
type killable interface{ Kill() }

// Kill ends the executable as the death of its process would, for tests. It falls silent before its
// store fails, so that nobody hears of that failure.
func (e *Executable) Kill() {
	e.killed.Store(true)
	e.links.Refuse()
	if carrier, ok := e.connector.currentCarrier().(killable); ok {
		carrier.Kill()
	}
	for _, l := range e.Links() {
		l.wire.Abort(e.closedError())
	}
	if store, ok := e.Store().(killable); ok {
		store.Kill()
	}
	_ = e.Close() // A killed executable reports nothing.
}

// IsKilled reports whether Kill has begun.
func (e *Executable) IsKilled() bool { return e.killed.Load() }
