package object_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
)

func TestOneLinkRemainsWhenBothEndsDialAtOnce(t *testing.T) {
	for seed := range uint64(30) {
		synctest.Test(t, func(t *testing.T) {
			ctx, n := context.Background(), objecttest.NewNetwork(t, seed)
			n.SetFaults(objecttest.Faults{MaxDelay: time.Duration(seed) * time.Millisecond})
			alpha, beta := n.Start(object.Config{Name: "alpha"}), n.Start(object.Config{Name: "beta"})
			must(alpha.Add("counter", counterKind, &counter{}))
			must(beta.Add("counter", counterKind, &counter{}))

			// Each part uses its link at once, so one that was closed as spare would lose a message.
			var parts sync.WaitGroup
			for _, ends := range [][2]*object.Executable{{alpha, beta}, {beta, alpha}} {
				from, to := ends[0], ends[1]
				for _, name := range []string{to.Name(), ""} {
					parts.Go(func() {
						link := must(inside.DialShared(ctx, from, to.URLs()[0], name))
						check(t, bump.Send(ctx, inside.ShadowOn(link, "counter"), amount{1}))
					})
				}
				parts.Go(func() {
					connection := must(inside.MaintainShared(from, to.URLs()[0], nil))
					must(add.Call(ctx, connection.Shadow("counter"), amount{1}))
				})
			}
			parts.Wait()
			time.Sleep(time.Minute)
			for _, exe := range []*object.Executable{alpha, beta} {
				count := must(object.Get[int](ctx, exe.Local("counter"), "value"))
				equal(t, fmt.Sprintf("%d link, %d messages", len(inside.Executable(exe).Links()), count), "1 link, 3 messages")
			}
		})
	}
}

func TestASharedLinkLeadsToTheExecutableThatWasDialled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, n := context.Background(), objecttest.NewNetwork(t, 1)
		for _, name := range []string{"alpha", "zeta"} { // One of them decides, and the other does not.
			hub := n.Start(object.Config{Name: name})
			var links []*core.Link
			for i := range 2 {
				host := fmt.Sprint(name, "-twin", i)
				twin := must(object.Start(object.Config{Name: "twin", Network: n.Host(host), Listen: []string{"tcp://" + host + ":1"}, Logger: quiet}))
				defer twin.Close()
				must(twin.Add("counter", counterKind, &counter{Value: i}))
				links = append(links, must(inside.DialShared(ctx, hub, twin.URLs()[0], "twin")))
				fails(t, second(inside.DialShared(ctx, hub, twin.URLs()[0], "other")), object.ErrUnreachable, "twin answers", "not other")
			}
			for i, link := range links {
				equal(t, must(object.Get[int](ctx, inside.ShadowOn(link, "counter"), "value")), i)
			}
		}
	})
}

func TestCloseWaitsForWorkThatDelaysIt(t *testing.T) {
	for _, takes := range []time.Duration{time.Second, time.Hour} {
		inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
			began := time.Now()
			work := time.AfterFunc(takes, must(w.alpha.DelayClose()))
			defer work.Stop()
			check(t, w.alpha.Close())
			equal(t, time.Since(began).Truncate(time.Second), min(takes, w.alpha.Limits().Drain))
			fails(t, second(w.alpha.DelayClose()), object.ErrClosed)
		})
	}
}
