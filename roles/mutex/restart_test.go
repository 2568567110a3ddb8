package mutex_test

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/roles"
	"github.com/bondkqml/bond/roles/mutex"
)

// withServer runs a test whose location server it starts, and restarts, itself.
func withServer(t *testing.T, test func(t *testing.T, w *world, restart func(roles.ServerConfig))) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{Network: objecttest.NewNetwork(t, 1), t: t, resolver: roles.Server(hubURL)}
		var hub *object.Executable
		test(t, w, func(config roles.ServerConfig) {
			if hub != nil {
				is.OK(t, hub.Close())
			}
			hub = w.Start(object.Config{Name: "hub"})
			is.OK(t, roles.HostLocations(hub, config))
		})
	})
}

func TestARestartedServerWaitsForTheNodesThatItRemembers(t *testing.T) {
	withServer(t, func(t *testing.T, w *world, restart func(roles.ServerConfig)) {
		config := roles.ServerConfig{Dir: t.TempDir()}
		restart(config)
		holder, leaver := w.vehicle("holder", byCover), w.vehicle("leaver", byCover)
		is.OK(t, holder.TryLock(t.Context(), 0, ground))
		is.OK(t, leaver.node.Close(t.Context()))

		w.Partition("holder")
		restart(config)
		newcomer := w.vehicle("newcomer", byCover)
		is.Failure(t, newcomer.TryLock(t.Context(), 0, ground), object.ErrUnreachable, "not exact")

		w.Heal()
		time.Sleep(time.Minute)
		is.Failure(t, newcomer.TryLock(t.Context(), 0, ground), mutex.ErrTaken)
		is.OK(t, holder.Unlock(ground))
		is.OK(t, newcomer.Lock(t.Context(), 0, ground))
	})
}

func TestANodeThatTheServerWouldForgetCannotLock(t *testing.T) {
	withServer(t, func(t *testing.T, w *world, restart func(roles.ServerConfig)) {
		restart(roles.ServerConfig{})
		a, b := w.vehicle("a", byCover), w.vehicle("b", byCover)
		began := time.Now()
		is.Failure(t, a.Lock(t.Context(), 0, ground), object.ErrDenied, "--data", "fleet")
		is.Equal(t, time.Since(began) < time.Second, true)

		restart(roles.ServerConfig{Fleet: []string{"a"}})
		time.Sleep(time.Minute)
		is.OK(t, a.Lock(t.Context(), 0, ground))
		is.OK(t, a.Unlock(ground))
		is.Failure(t, b.Lock(t.Context(), 0, ground), object.ErrDenied, "would forget b")

		c := w.vehicle("c", byFleet("c")) // It does not depend on what the server knows.
		is.OK(t, c.Lock(t.Context(), 0, ground))
	})
}

// The fixture remembers the nodes holder and scrapped. It must open in every release.
func TestFormat1Opens(t *testing.T) {
	withServer(t, func(t *testing.T, w *world, restart func(roles.ServerConfig)) {
		dir := t.TempDir()
		is.OK(t, os.CopyFS(dir, os.DirFS("testdata/format-1")))
		restart(roles.ServerConfig{Dir: dir})
		holder := w.vehicle("holder", byCover)
		is.Failure(t, holder.TryLock(t.Context(), 0, ground), object.ErrUnreachable, "not exact")
		is.OK(t, holder.node.Forget(t.Context(), "scrapped"))
		is.OK(t, holder.Lock(t.Context(), 0, ground))
	})
}
