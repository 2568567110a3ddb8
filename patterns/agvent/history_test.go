package agvent_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/patterns/agvent"
	"github.com/bondkqml/bond/patterns/pubsub"
)

// deedAt returns what a server's latest journey has done at a subscriber, once all is quiet.
func (w *world) deedAt(server string, c *agvent.Client) string {
	time.Sleep(time.Second)
	journeys := w.overview(server).Journeys
	for _, step := range journeys[len(journeys)-1].Steps {
		if step.Path[len(step.Path)-1] == c.Ticket().Client {
			return string(step.Did)
		}
	}
	return ""
}

func TestJourneySaysDeliveredOnlyOnceAcknowledged(t *testing.T) {
	inWorld(t, "b", agvent.Limits{}, func(w *world) {
		a := w.start("a")
		is.OK(w, pubsub.Host(a, pubsub.Config{Neighbors: []string{at("b")}, Limits: pubsub.Limits{Age: time.Minute}}))
		is.OK(w, agvent.Host(a, agvent.Limits{}))
		seller := w.publisher("seller", "a", lotType)
		reader := w.subscriber("reader", "a", lots).Client
		returner := w.subscriber("returner", "a", lots).Client
		mover := w.subscriber("mover", "a", lots).Client
		lost := w.subscriber("lost", "a", lots).Client
		frozen := w.publisher("frozen", "a")
		is.OK(w, frozen.Subscribe(ctx, lots))
		for _, c := range []*agvent.Client{returner, mover, lost} {
			is.OK(w, c.MoveOut(ctx))
		}
		is.Must(launch(seller, 3, hopByHop))
		is.Equal(w, w.deedAt("a", reader), "delivered")
		is.Equal(w, w.deedAt("a", frozen), "sent")
		is.Equal(w, w.deedAt("a", returner), "queued")

		is.OK(w, returner.MoveIn(ctx, at("a")))
		is.Equal(w, w.deedAt("a", returner), "delivered")
		is.OK(w, mover.MoveIn(ctx, at("b")))
		is.Equal(w, w.deedAt("a", mover), "moved")

		time.Sleep(time.Minute)
		is.Equal(w, w.deedAt("a", lost), "dropped")
	})
}

func TestLatestWithdrawnTypesAreKept(t *testing.T) {
	inWorld(t, "ab", agvent.Limits{}, func(w *world) {
		seller := w.publisher("seller", "a")
		for i := range 40 {
			name := fmt.Sprint("lot", i)
			is.OK(w, seller.Advertise(ctx, agvent.Type{Name: name, Attributes: []string{"price"}}))
			is.OK(w, seller.Unadvertise(ctx, name))
		}
		is.OK(w, seller.Advertise(ctx, agvent.Type{Name: "lot39"}))
		for _, server := range []string{"a", "b"} {
			withdrawn := w.overview(server).Withdrawn
			is.Equal(w, len(withdrawn), 31)
			is.Equal(w, withdrawn[0].Name, "lot8")
			is.Equal(w, withdrawn[30].Name, "lot38")
			is.Equal(w, withdrawn[30].Attributes, []string{"price"})
			is.Equal(w, withdrawn[30].Servers, []string{"a"})
		}
	})
}
