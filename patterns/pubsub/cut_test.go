package pubsub_test

import (
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/patterns/pubsub"
)

func TestADispatcherThatStartsDuringACutKeepsItsEvents(t *testing.T) {
	inWorld(t, "a", pubsub.Config{}, func(w *world) {
		sub := w.client("sub", "a", "rule r onEvent tick where n > 2")
		w.Partition("b", "pub")
		w.dispatcher("b", pubsub.Config{Neighbors: []string{at("a")}})
		pub := w.client("pub", "b")
		publish(w, pub, 1, 10, 0)
		time.Sleep(time.Hour)
		w.Heal()
		publish(w, pub, 11, 12, 0)
		expect(w, sub, 3, 12)
		expectNothing(w, sub)
		is.Equal(w, w.overview("b").Log < 1000, true)
	})
}

func TestASubscriptionMadeDuringACutMissesNothing(t *testing.T) {
	config := pubsub.Config{Neighbors: []string{at("a")}, Dir: t.TempDir()}
	inWorld(t, "a", pubsub.Config{}, func(w *world) {
		w.dispatcher("b", config)
		sub, pub := w.client("sub", "a", "rule odd onEvent tick where n == 3 or n == 7"), w.client("pub", "b")
		w.Partition("b", "pub")
		publish(w, pub, 0, 0, 0)
		time.Sleep(time.Minute)
		is.OK(w, sub.Subscribe(ctx, ticks))
		is.OK(w, sub.Subscribe(ctx, "rule high onEvent tick where n > 5"))
		publish(w, pub, 1, 10, 0)
		is.OK(w, w.exes["b"].Close())
		w.dispatcher("b", config)
		w.Heal()
		expect(w, sub, 1, 10)
		expectNoMore(w, pub, sub)
	})
}

func TestWhatACutOffDispatcherHasDroppedIsAnUnknownGap(t *testing.T) {
	inWorld(t, "ab", pubsub.Config{Limits: pubsub.Limits{Log: 2000}}, func(w *world) {
		pub := w.client("pub", "b")
		w.Partition("b", "pub")
		time.Sleep(time.Minute)
		sub := w.client("sub", "a", ticks)
		for n := 1; n <= 5; n++ {
			publish(w, pub, n, n, 1000)
		}
		w.Heal()
		expectUnknownGap(w, sub)
		expect(w, sub, 5, 5)
	})
}

func TestEventsOfADispatcherThatKnewOfNoOtherAreAnUnknownGap(t *testing.T) {
	inWorld(t, "a", pubsub.Config{}, func(w *world) {
		w.Partition("b", "sub")
		w.dispatcher("b", pubsub.Config{Neighbors: []string{at("a")}})
		sub, pub := w.client("sub", "b", ticks), w.client("pub", "a")
		publish(w, pub, 1, 5, 0)
		w.Heal()
		expectUnknownGap(w, sub)
		expectNoMore(w, pub, sub)
	})
}
