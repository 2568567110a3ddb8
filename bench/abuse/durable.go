//go:build linux

package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/database"
)

// ledgers knows what each durable ledger has promised.
type ledgers struct {
	mu       sync.Mutex
	accounts map[string]*account
	setbacks int // answers that showed an earlier one to be undone
}

type account struct{ tried, acknowledged, highest int64 }

// begin notes an attempt, and returns the count that its answer must exceed.
func (l *ledgers) begin(name string) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.accounts == nil {
		l.accounts = map[string]*account{}
	}
	if l.accounts[name] == nil {
		l.accounts[name] = new(account)
	}
	l.accounts[name].tried++
	return l.accounts[name].highest
}

// withdraw takes back an attempt that Bond has said did not run.
func (l *ledgers) withdraw(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.accounts[name].tried--
}

// acknowledge notes an answer, and reports whether it can be right.
func (l *ledgers) acknowledge(name string, least, entries int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.accounts[name]
	a.acknowledged++
	a.highest = max(a.highest, entries)
	if entries <= least {
		l.setbacks++
	}
	return entries <= a.tried
}

func (l *ledgers) report(s *site) {
	exe := s.startClient()
	defer exe.Close()
	var acknowledged, lost, doubled int64
	for _, at := range s.places {
		c := exe.connect(at)
		for i := range ledgersEach {
			if a := l.accounts[ledgerName(at.name, i)]; a != nil {
				stored := readBack[int64](c.Shadow(ledgerName(at.name, i)), "entries")
				acknowledged += a.acknowledged
				lost += max(0, max(a.highest, a.acknowledged)-stored)
				doubled += max(0, stored-a.tried)
			}
		}
	}
	lost += int64(l.setbacks)
	printRow("A durable object keeps what it has answered", fmt.Sprintf("%s writes; %d lost, %d made twice", grouped(acknowledged), lost, doubled),
		verdict(acknowledged > 0 && lost+doubled == 0))
}

// readBack gets a property, and keeps trying while the servers find each other after their restart.
func readBack[T any](o *object.Shadow, property string) (value T) {
	insist(func() (err error) {
		value, err = object.Get[T](background, o, property)
		return err
	})
	return value
}

// rows knows which numbered rows the first server's database has acknowledged.
type rows struct{ acknowledged []bool }

type entry struct{ Number int }

func entries(c client, at place) database.Table[entry] {
	return database.NewTable[entry](c.connect(at).Shadow(at.name+"-db"), "entry")
}

func (r *rows) run(ctx context.Context, s *site) {
	exe := s.startClient()
	defer exe.Close()
	for table := entries(exe, s.place(0)); pause(ctx, 20*time.Millisecond); {
		_, err := table.Insert(background, entry{len(r.acknowledged)})
		r.acknowledged = append(r.acknowledged, err == nil)
	}
}

func (r *rows) report(s *site) {
	exe := s.startClient()
	defer exe.Close()
	copies := make([]int, len(r.acknowledged))
	for e, err := range entries(exe, s.place(0)).Stream(background) {
		copies[must(e, err).Number]++
	}
	var acknowledged, lost, doubled int
	for number, n := range copies {
		doubled += max(0, n-1)
		if r.acknowledged[number] {
			acknowledged++
			lost += max(0, 1-n)
		}
	}
	printRow("A database keeps what it has answered", fmt.Sprintf("%s rows; %d lost, %d stored twice", grouped(acknowledged), lost, doubled),
		verdict(acknowledged > 0 && lost+doubled == 0))
}
