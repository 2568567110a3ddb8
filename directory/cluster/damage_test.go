package cluster_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

// bucket returns one of the cluster's, as an operator's tool sees it.
func (w *world) bucket(part string) jetstream.KeyValue {
	return is.Must(is.Must(jetstream.New(w.plain())).KeyValue(ctx, "bond_default_"+part))
}

func (w *world) record(name string) string {
	return string(is.Must(w.bucket("objects").Get(ctx, name)).Value())
}

func (w *world) putRecord(name, record string) {
	is.Must(w.bucket("objects").PutString(ctx, name, record))
}

func TestADamagedRecordIsReportedUntilItIsDestroyed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	replace := func(old, with string) func(string) string {
		return func(record string) string { return strings.Replace(record, old, with, 1) }
	}
	damages := map[string]func(record string) string{
		"digit":   replace(":value 7", ":value 6"),
		"holder":  replace("alpha", "alphc"),
		"version": replace(":format", ":formax"),
		"emptied": func(string) string { return "" },
		"garbage": func(string) string { return "\x00)garbage" },
		"blank":   func(string) string { return "()\n" },
		"cut":     func(record string) string { return record[:len(record)-3] },
		"swapped": func(string) string { return w.record("sound") },
		"format1": func(string) string { return "(:executable alpha :run \"old\" :term 1)\n\x07cou" },
	}
	alpha := w.member("alpha", storing)
	is.Must(alpha.Store.Add(ctx, "sound", "counter", &counter{Value: 1}))
	for name := range damages {
		is.Must(alpha.Store.Add(ctx, name, "counter", &counter{Value: 7}))
	}
	is.OK(t, alpha.Close())
	for name, damage := range damages {
		w.putRecord(name, damage(w.record(name)))
	}

	client := w.member("client", withCounter("digit")) // which must not be served in its place
	is.Failure(t, is.Err(plusAt(client, "digit", 0)), checkpoint.ErrDamaged, "digit")
	beta := w.member("beta", storing, func(c *bond.Config) { c.Objects = []bond.Object{{Name: "emptied", Kind: "counter"}} })
	for name := range damages {
		t.Log(name)
		is.Failure(t, is.Err(beta.Store.Add(ctx, name, "counter", nil)), object.ErrNameTaken)
		is.Failure(t, is.Err(plusAt(client, name, 0)), checkpoint.ErrDamaged, name)
		is.Failure(t, is.Err(plus(is.Must(beta.Store.Ensure(ctx, name, "counter", nil)).Shadow(), 0)), checkpoint.ErrDamaged)
		is.OK(t, beta.Store.Remove(name))
		is.Must(beta.Store.Add(ctx, name, "counter", nil))
	}
	is.Equal(t, is.Must(plusAt(client, "sound", 1)), sum{2, "beta"})
}

func TestARecordThatIsDamagedUnderItsHolderStopsOnlyItsObject(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	w.lease = shortLease
	alpha := w.member("alpha", storing)
	for _, name := range []string{"written", "idle", "sound"} {
		is.Must(alpha.Store.Add(ctx, name, "counter", &counter{Value: 7}))
	}
	is.OK(t, alpha.Directory.Sync(ctx))
	w.putRecord("written", "")
	w.putRecord("idle", "")
	is.Failure(t, is.Err(plusAt(alpha, "written", 1)), checkpoint.ErrDamaged)
	is.Failure(t, is.Err(plusAt(alpha, "written", 0)), checkpoint.ErrDamaged)
	is.OK(t, alpha.Store.Remove("written"))
	is.Failure(t, is.Err(alpha.Find(ctx, "written")), object.ErrUnknownReceiver)

	w.cables["alpha"].Pull()
	w.awaitEndOfLease("alpha")
	w.cables["alpha"].Plug()
	is.Eventually(t, "alpha is back", func() bool { return is.Err(plusAt(alpha, "sound", 0)) == nil })
	is.Failure(t, is.Err(plusAt(alpha, "idle", 0)), checkpoint.ErrDamaged)
}

func (w *world) awaitEndOfLease(name string) {
	leases := w.bucket("leases")
	is.Eventually(w, "the lease ends", func() bool { return errors.Is(is.Err(leases.Get(ctx, name)), jetstream.ErrKeyNotFound) })
}

func TestAnUnreadableStateOfFormat1CanBeDestroyed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	alpha := w.member("alpha", storing)
	w.putRecord("counter", "(:executable beta :run \"old\" :term 1)\n\x07counter\x07counter\x0a(:value 7(\x00\x00\x00\x00\x00")
	is.Failure(t, is.Err(plusAt(alpha, "counter", 0)), nil, "counter cannot be activated")
	is.OK(t, alpha.Store.Remove("counter"))
	is.Failure(t, is.Err(alpha.Find(ctx, "counter")), object.ErrUnknownReceiver)
}

func TestARecordOfANewerFormatIsLeftAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	alpha := w.member("alpha", storing)
	const newer = "(:executable beta :run \"new\" :term 1 :format 3)\nanything"
	w.putRecord("counter", newer)
	is.Failure(t, is.Err(plusAt(alpha, "counter", 0)), checkpoint.ErrNewer, "format 3")
	is.Failure(t, is.Err(alpha.Store.Add(ctx, "counter", "counter", nil)), object.ErrNameTaken)
	is.Equal(t, w.record("counter"), newer)
}

func TestAnObjectDoesNotMoveToWhereItCannotBeStored(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	alpha := w.member("alpha", storing)
	w.member("memory", storing, func(c *bond.Config) { c.Cluster.Store = false })
	w.member("disk", onDisk(t.TempDir()))
	w.member("kindless", func(c *bond.Config) { c.Cluster.Store = true })
	is.Must(alpha.Store.Add(ctx, "counter", "counter", &counter{Value: 7}))
	for _, to := range []string{"memory", "disk", "kindless"} {
		is.Failure(t, alpha.Store.Move(ctx, "counter", to), object.ErrDenied, to)
		is.Equal(t, is.Must(plusAt(alpha, "counter", 0)), sum{7, "alpha"})
	}
}
