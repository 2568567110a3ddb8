//go:build linux

package main

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	// longestSilence bounds a pause or a cut. Peers give a server up after ten seconds.
	longestSilence = 16 * time.Second

	// shortestRest is the least time between the end of one harm and the next.
	shortestRest = 2 * time.Second
)

// faults is what was done to a site.
type faults struct {
	servers, nats injector

	mu      sync.Mutex
	crashes []string // who ended unbidden, and how
}

// An injector does one harm after another to one sort of process, and counts them.
type injector struct {
	random                                *rand.Rand
	kills, restarts, pauses, cuts, resets int
}

// inflict does harm until ctx ends, and leaves all servers running. The faults of Bond's servers
// and those of NATS's overlap.
func (f *faults) inflict(ctx context.Context, s *site) {
	var injectors sync.WaitGroup
	injectors.Go(func() { f.harmServers(ctx, s) })
	if s.nats != nil {
		injectors.Go(func() { f.harmNATS(ctx, s.nats) })
	}
	injectors.Wait()
}

func (f *faults) harmServers(ctx context.Context, s *site) {
	in := &f.servers
	in.random = rand.New(rand.NewPCG(*seed, 0))
	mortals := s.servers[:len(s.servers)-1]
	var leastDowntime time.Duration
	if s.nats != nil {
		leastDowntime = lease // A member that came back sooner would keep its objects.
	}
	kill := func() {
		victim := pick(in, mortals)
		f.kill(victim.Name, victim.process)
		in.kills++
		pause(ctx, leastDowntime+in.upTo(3*time.Second))
		victim.start()
	}
	restart := func() {
		victim := pick(in, mortals)
		slog.Info("restarting", "server", victim.Name)
		check(victim.leash.Close())
		if err := victim.cmd.Wait(); err != nil {
			f.noteCrash(fmt.Sprintf("%s, told to stop: %v", victim.Name, err))
		}
		in.restarts++
		victim.start()
	}
	suspend := func() {
		victim := pick(in, s.servers)
		in.suspend(ctx, victim.Name, victim.process)
	}
	reset := func() { in.resets += s.network.cut(in.random.Float64()) }
	harms := []func(){kill, kill, restart, suspend, reset}
	if s.nats != nil {
		harms = append(harms, func() {
			victim := pick(in, s.servers)
			in.cut(ctx, victim.Name, victim.relays)
		})
	}
	in.repeat(ctx, 8*time.Second, harms...)
}

func (f *faults) harmNATS(ctx context.Context, c *natsCluster) {
	in := &f.nats
	in.random = rand.New(rand.NewPCG(*seed, 1))
	kill := func() {
		victim := pick(in, c.servers)
		f.kill(victim.name, victim.process)
		in.kills++
		pause(ctx, in.upTo(longestSilence))
		victim.start()
	}
	suspend := func() {
		victim := pick(in, c.servers)
		in.suspend(ctx, victim.name, victim.process)
	}
	cut := func() {
		victim := pick(in, c.servers)
		in.cut(ctx, victim.name, victim.relays)
	}
	// Nothing is taken over during an election, so JetStream is left in peace for longer.
	in.repeat(ctx, 24*time.Second, kill, suspend, cut)
}

// repeat does all the harms in a random order, again and again, so that none is left out for long.
func (in *injector) repeat(ctx context.Context, longestRest time.Duration, harms ...func()) {
	for {
		for _, i := range in.random.Perm(len(harms)) {
			if !pause(ctx, shortestRest+in.upTo(longestRest-shortestRest)) {
				return
			}
			harms[i]()
		}
	}
}

func pick[T any](in *injector, all []T) T { return all[in.random.IntN(len(all))] }

func (in *injector) upTo(d time.Duration) time.Duration {
	return time.Duration(in.random.Int64N(int64(d)))
}

func (in *injector) suspend(ctx context.Context, name string, p *process) {
	span := in.upTo(longestSilence)
	slog.Info("pausing", "server", name, "for", span)
	p.signal(syscall.SIGSTOP)
	in.pauses++
	pause(ctx, span)
	p.signal(syscall.SIGCONT)
}

func (in *injector) cut(ctx context.Context, name string, relays []*relay) {
	span := in.upTo(longestSilence)
	slog.Info("cutting off", "server", name, "for", span)
	for _, r := range relays {
		r.cut()
		defer r.mend()
	}
	in.cuts++
	pause(ctx, span)
}

func (f *faults) kill(name string, p *process) {
	slog.Info("killing", "server", name)
	if !p.kill() {
		f.noteCrash(fmt.Sprintf("%s: %v", name, p.cmd.ProcessState))
	}
}

func (f *faults) noteCrash(how string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.crashes = append(f.crashes, how)
}

func (f *faults) report(s *site) {
	own := f.servers
	figures := fmt.Sprintf("%d did, under %d kills, %d clean restarts, %d pauses and %s reset connections",
		len(f.crashes), own.kills, own.restarts, own.pauses, grouped(own.resets))
	if s.nats != nil {
		figures += fmt.Sprintf("; %d cuts of members; %d kills, %d pauses and %d cuts of NATS servers",
			own.cuts, f.nats.kills, f.nats.pauses, f.nats.cuts)
	}
	printRow("No server fails by itself", strings.Join(append([]string{figures}, f.crashes...), "; "), verdict(len(f.crashes) == 0))
}
