package agvent

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
)

func launchedNow() envelope {
	time.Sleep(time.Second)
	return envelope{body: body{ID: newID(time.Now())}}
}

// Package security tests replays through the public API, which cannot fill the memory quickly.
func TestAFullMemoryLetsNoCloneInAgainAndShutsOutNoOtherSigner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCloneMemory(time.Hour, 10)
		early, delayed := launchedNow(), launchedNow()
		is.OK(t, m.admit("ann", early))
		var flood []envelope
		for range 100 {
			e := launchedNow()
			is.OK(t, m.admit("eve", e))
			flood = append(flood, e)
		}
		is.Equal(t, len(m.keys), 10)
		for _, e := range flood {
			is.Equal(t, m.admit("eve", e) != nil, true)
		}
		is.Failure(t, m.admit("ann", early), errRepeated)
		is.OK(t, m.admit("ann", delayed))

		time.Sleep(2 * time.Hour)
		is.Failure(t, m.admit("ann", early), errOutOfDate)
		is.Equal(t, len(m.keys)+len(m.signers), 0)
	})
}

func TestALaunchNeedsATimeNearThePresent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCloneMemory(time.Hour, 10)
		future := envelope{body: body{ID: newID(time.Now().Add(2 * time.Hour))}}
		is.Failure(t, m.admit("ann", future), errOutOfDate)

		undated := envelope{body: body{ID: "abc"}}
		is.OK(t, m.admit("ann", undated))
		is.Failure(t, m.admit("ann", undated), errRepeated)
		time.Sleep(2 * time.Hour)
		is.Failure(t, m.admit("ann", undated), errOutOfDate, "no launch time")
	})
}
