package bank_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/bank"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

// central is the back end of local stores under a central directory, on a network in memory.
type central struct {
	net *objecttest.Network
	hub string // This is one of the three servers, or a fourth that hosts no accounts.
}

func (c central) configure(name string, config *bond.Config) {
	config.Config = c.net.Config(config.Config)
	if name == c.hub {
		config.Directory.Central = true
	} else {
		config.Directory.URL = "tcp://" + c.hub + ":6200"
	}
	if !slices.Contains(serverNames, name) {
		config.Store = checkpoint.Config{Dir: config.Store.Dir}
	}
}

func (c central) mortals() []string { return slices.Compact(append([]string{c.hub}, serverNames...)) }

func (c central) isolate(name string, _ *rand.Rand) (mend func()) {
	c.net.Partition(name)
	return c.net.Heal
}

func (c central) reset(name string, random *rand.Rand) {
	for _, other := range append(c.mortals(), "client-1", "client-2") {
		if random.IntN(3) > 0 {
			c.net.Cut(name, other)
		}
	}
}

func simulateCentral(t *testing.T, p plan) (report bank.Report) {
	p.harms = is.Scaled(8, 12)
	p.beat = 4 * time.Second // Peers give each other up after ten seconds.
	p.patience = 10 * time.Minute
	synctest.Test(t, func(t *testing.T) {
		s := newSimulation(t, p)
		s.net.SetFaults(objecttest.Faults{MinDelay: time.Millisecond, MaxDelay: 40 * time.Millisecond})
		report = s.run(central{s.net, []string{"hub", "alpha"}[p.seed%2]})
	})
	return report
}

func TestPaymentsTakeEffectOnceUnderACentralDirectory(t *testing.T) {
	forSeeds(t, is.Scaled(3, 60), func(t *testing.T, seed uint64) {
		checkReport(t, simulateCentral(t, planFor(seed)))
	})
}

func TestTheSimulationFailsWithoutKeys(t *testing.T) {
	r := firstWrongTotal(t, plan{withoutKeys: true}, func(r bank.Report) bool { return r.Held > r.Deposited })
	t.Log(r.Problems)
}

func TestTheSimulationFailsWithoutTheOutbox(t *testing.T) {
	r := firstWrongTotal(t, plan{withoutOutbox: true}, func(r bank.Report) bool { return r.Held < r.Deposited })
	t.Log(r.Problems)
}

// firstWrongTotal tries many seeds, so that luck cannot fail the test. As a rule the first will do.
func firstWrongTotal(t *testing.T, p plan, isWrong func(bank.Report) bool) bank.Report {
	t.Parallel()
	for ; p.seed < 50; p.seed++ {
		if r := simulateCentral(t, p); isWrong(r) && len(r.Problems) > 0 {
			return r
		}
	}
	t.Fatal("the total was always right")
	return bank.Report{}
}
