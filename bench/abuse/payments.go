//go:build linux

package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/bondkqml/bond/internal/testing/bank"
)

// paymentPatience outlasts any outage of the soak.
const paymentPatience = 3 * time.Minute

// payments has a family of accounts pay each other by keyed calls, posts and alarms. Each run is audited
// as it ends, so that its book does not count towards this process's level.
type payments struct{ audits []bank.Report }

func (p *payments) run(ctx context.Context, s *site) {
	book := &bank.Book{Name: fmt.Sprintf("Run %d/", len(p.audits)), Patience: paymentPatience, LongestDelay: longestSilence}
	tellers := []client{s.startTeller(0), s.startTeller(1)}
	var callers sync.WaitGroup
	for i := range 8 {
		random := rand.New(rand.NewPCG(*seed, uint64(100+i)))
		callers.Go(func() {
			for pause(ctx, rand.N(time.Second)) {
				book.Pay(tellers[i%len(tellers)].Executable, random)
			}
		})
	}
	callers.Wait()
	p.audits = append(p.audits, book.Audit(tellers[0].Executable))
	for _, teller := range tellers {
		check(teller.Close())
	}
}

// startTeller starts a caller that may ask any of the servers where an account is.
func (s *site) startTeller(i int) client {
	c := s.startCaller(i)
	for _, at := range s.places {
		c.connect(at)
	}
	return c
}

// report counts the money again, as the servers have been killed since the audits.
func (p *payments) report(s *site) {
	teller := s.startTeller(1)
	defer teller.Close()
	ctx, cancel := context.WithTimeout(background, paymentPatience)
	defer cancel()
	var calls, transfers, alarms, deposited, held, problems int
	for _, audit := range p.audits {
		calls += audit.Calls
		transfers += audit.Transfers()
		alarms += audit.Alarms
		deposited += audit.Deposited
		held += must(audit.Recount(ctx, teller.Executable))
		problems += len(audit.Problems)
		for _, problem := range audit.Problems {
			log.Print(problem)
		}
	}
	figures := fmt.Sprintf("%s keyed calls, %s transfers and %s alarms; %d failed, lost, doubled or out of order; %s paid in, and %s held",
		grouped(calls), grouped(transfers), grouped(alarms), problems, grouped(deposited), grouped(held))
	printRow("A keyed call, a post and an alarm take effect once", figures, verdict(transfers > 0 && alarms > 0 && problems == 0 && held == deposited))
}
