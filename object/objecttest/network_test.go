package objecttest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
)

// pair returns both ends of a connection from ann to bob.
func pair(t *testing.T, net *objecttest.Network) (ann, bob *objecttest.Agent) {
	l, err := net.Host("bob").Listen("bob:1")
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		conn, _ := l.Accept()
		bob = objecttest.NewAgent(t, conn)
	}()
	ann = net.Dial("ann", "bob:1")
	synctest.Wait()
	return ann, bob
}

func arrivals(t *testing.T, seed uint64) (numbers []int64) {
	synctest.Test(t, func(t *testing.T) {
		net := objecttest.NewNetwork(t, seed)
		ann, bob := pair(t, net)
		net.SetFaults(objecttest.Faults{MinDelay: time.Second, MaxDelay: 2 * time.Second, Loss: 0.25})
		for i := range 400 {
			ann.Send(fmt.Sprintf("(tell :content %d)", i))
		}
		if early, _ := bob.Drain(999 * time.Millisecond); len(early) > 0 {
			t.Errorf("%d messages came before the least delay", len(early))
		}
		messages, _ := bob.Drain(1002 * time.Millisecond)
		for _, m := range messages {
			n, _ := m.Content().Int()
			numbers = append(numbers, n)
		}
	})
	return numbers
}

func TestFaultsFollowTheSeed(t *testing.T) {
	first := arrivals(t, 1)
	if len(first) < 260 || len(first) > 340 || !slices.IsSorted(first) {
		t.Errorf("%d of 400 arrived at 25%% loss, in this order: %v", len(first), first)
	}
	if !slices.Equal(first, arrivals(t, 1)) || slices.Equal(first, arrivals(t, 2)) {
		t.Error("the losses should depend on the seed, and on nothing else")
	}
}

func TestPartitionHoldsAndCutBreaks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		net := objecttest.NewNetwork(t, 1)
		ann, bob := pair(t, net)
		net.Partition("bob")
		ann.Send("(held)")
		if got, open := bob.Drain(time.Hour); len(got) > 0 || !open {
			t.Fatalf("across the partition: %v, open %v", got, open)
		}
		if _, err := net.Host("ann").Dial(t.Context(), "bob:1"); err == nil {
			t.Fatal("dialled across the partition")
		}
		net.Heal()
		if m := bob.Receive(); !m.Is("held") {
			t.Fatalf("got %s", m)
		}
		net.Cut("bob", "ann")
		if _, open := ann.Drain(time.Second); open {
			t.Fatal("the link survived the cut")
		}
	})
}

// complaints stands in for a test that is expected to fail.
type complaints struct {
	*testing.T
	text string
}

func (c *complaints) Errorf(format string, args ...any) { c.text += fmt.Sprintf(format, args...) }

func TestPlayNoticesADifference(t *testing.T) {
	t.Setenv("BOND_UPDATE", "")
	path := filepath.Join(t.TempDir(), "script.txt")
	if err := os.WriteFile(path, []byte("ann> (tell :receiver nobody)\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		c := &complaints{T: t}
		net := objecttest.NewNetwork(c, 1)
		net.Play(path, net.Start(object.Config{Name: "alpha"}).URLs()[0])
		if !strings.Contains(c.text, "script.txt:2") || !strings.Contains(c.text, "unknown-receiver") {
			t.Errorf("the unexpected error drew this complaint: %q", c.text)
		}
	})
}
