package cluster

// Kill drops the connection without leaving the cluster, so the others must wait for the lease to end.
func (c carrier) Kill() {
	c.nats.Close()
	c.spawning.Lock()
	defer c.spawning.Unlock()
	c.cancel()
}

// Kill drops the connection before any link can say goodbye.
func (g guest) Kill() {
	g.nats.Close()
	g.cancel()
}
