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

// acknowledge notes an answer, and reports whether it can be right.
func (l *ledgers) acknowledge(name string, least, entries int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.accounts[name]
	if a.acknowledged, a.highest = a.acknowledged+1, max(a.highest, entries); entries <= least {
		l.setbacks++
	}
	return entries <= a.tried
}

func (l *ledgers) report(s *site) {
	exe := s.startClient()
	defer exe.Close()
	var acknowledged, lost, doubled int64
	for _, at := range s.places {
		c := must(exe.Connect(background, at.url))
		for i := range ledgersEach {
			if a := l.accounts[ledgerName(at.name, i)]; a != nil {
				stored := must(object.Get[int64](background, c.Shadow(ledgerName(at.name, i)), "entries"))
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

// rows knows which numbered rows the first server's database has acknowledged.
type rows struct{ acknowledged []bool }

type entry struct{ Number int }

func entries(exe *object.Executable, at place) database.Table[entry] {
	return database.NewTable[entry](must(exe.Maintain(at.url, nil)).Shadow(at.name+"-db"), "entry")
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
		if doubled += max(0, n-1); r.acknowledged[number] {
			acknowledged, lost = acknowledged+1, lost+max(0, 1-n)
		}
	}
	printRow("A database keeps what it has answered", fmt.Sprintf("%s rows; %d lost, %d stored twice", grouped(acknowledged), lost, doubled),
		verdict(acknowledged > 0 && lost+doubled == 0))
}
