package views_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/negotiate"
	"github.com/bondkqml/bond/patterns/views"
)

const balances = "SELECT w.name, a.balance FROM account a JOIN owner w ON a.owner = w.id"

// openBank gives two owners so many accounts of 100.
func (s *site) openBank(accounts int) {
	s.exec(fmt.Sprintf(`CREATE TABLE owner (id integer PRIMARY KEY, name text);
		CREATE TABLE account (id integer PRIMARY KEY, owner integer, balance integer);
		INSERT INTO owner VALUES (0, 'ann'), (1, 'bob');
		WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d) INSERT INTO account SELECT i, i %% 2, 100 FROM n`, accounts))
	s.serve("owner", "account")
}

// catchUp outlasts the timeout of one sync, which a large update may do on a busy machine.
func catchUp(t *testing.T, view *object.Shadow) views.Status {
	t.Helper()
	for range 9 {
		if status, err := views.Sync.Call(t.Context(), view, struct{}{}); err == nil {
			return status
		}
	}
	return is.Must(views.Sync.Call(t.Context(), view, struct{}{}))
}

// A tally is what no transfer changes.
type tally struct{ rows, money int64 }

func (t *tally) count(rows []kqml.Value, sign int64) {
	for _, row := range rows {
		balance, _ := row.Get("balance").Int()
		t.rows += sign
		t.money += sign * balance
	}
}

func tallyOfSnapshot(t *testing.T, view *object.Shadow) (sum tally) {
	for part, err := range views.Snapshot.All(t.Context(), view, views.Staleness{}) {
		is.OK(t, err)
		sum.count(part.Added, 1)
	}
	return sum
}

func TestNoVersionShowsPartOfATransaction(t *testing.T) {
	onBoth(t, func(s *site) {
		s.openBank(6)
		want := tally{6, 600}
		var all []*object.Shadow
		var subscriptions []*object.Slot[views.Change]
		for _, policy := range []views.Policy{"", views.Strobe, views.CStrobe, views.Sweep, views.NestedSweep} {
			view := is.Must(views.Host(s.office, views.Config{Name: "bank" + string(policy), Query: balances, Policy: policy, Dwell: -1})).Shadow()
			catchUp(s.T, view)
			all = append(all, view)
			subscriptions = append(subscriptions, is.Must(views.Changed.Subscribe(s.Context(), view)))
		}
		wishes := []negotiate.Quality{{AtLeast: negotiate.Figures{"complete": 1}}, {AtMost: negotiate.Figures{"complete": 0}}}
		for i := range 40 {
			var also string
			switch i % 10 {
			case 3:
				also = fmt.Sprintf("UPDATE owner SET name = name || '%d';", i)
			case 7: // The source reads its table again after this.
				also = fmt.Sprintf("CREATE INDEX index_%d ON account (balance); ALTER TABLE account RENAME TO gone; ALTER TABLE gone RENAME TO account;", i)
			}
			s.exec(fmt.Sprintf("BEGIN; UPDATE account SET balance = balance - 5 WHERE id = %d; %s UPDATE account SET balance = balance + 1 WHERE id <> %[1]d; COMMIT", 1+i%6, also))
			is.Must(views.Revise.Call(s.Context(), all[0], wishes[i/4%2]))
			for _, view := range all {
				var read tally
				read.count(is.Must(views.Read.Call(s.Context(), view, struct{}{})).Rows, 1)
				is.Equal(s, read, want)
				is.Equal(s, tallyOfSnapshot(s.T, view), want)
			}
			if i%2 == 0 {
				catchUp(s.T, all[0])
			}
		}
		for i, view := range all {
			status, sum := catchUp(s.T, view), want
			is.Equal(s, status.Loads, 1)
			is.Equal(s, status.Version > 10, true)
			for version := int64(0); version < status.Version; {
				change := is.Must(subscriptions[i].Next(s.Context()))
				sum.count(change.Removed, -1)
				sum.count(change.Added, 1)
				is.Equal(s, sum, want)
				version = change.Version
			}
		}
	})
}

// The queue of the views' executable is far smaller than each transaction.
func TestALargeTransactionIsOneUpdate(t *testing.T) {
	s, accounts := onSQLite(t), is.Scaled(6000, 1_000_000)
	limits := is.Scaled(object.Limits{MessageSize: 4 << 10, Queue: 32 << 10}, object.Limits{})
	office := is.Must(object.Start(object.Config{Connect: s.server.URLs(), Logger: quiet, Limits: limits}))
	defer office.Close()
	s.openBank(accounts)
	for _, policy := range []views.Policy{views.Strobe, views.CStrobe, views.Sweep, views.NestedSweep} {
		hosted := is.Must(views.Host(office, views.Config{Name: string(policy), Query: balances, Policy: policy, MaxRows: accounts}))
		before := catchUp(t, hosted.Shadow())
		statements := []string{"UPDATE account SET balance = balance + 1", "UPDATE owner SET name = name || '!'"}
		if policy == views.NestedSweep {
			statements = append(statements, "DELETE FROM account WHERE id > 0")
		}
		for _, statement := range statements {
			s.exec(statement)
			began := time.Now()
			after := catchUp(t, hosted.Shadow())
			t.Logf("%s, %s: %v", policy, statement, time.Since(began))
			is.Equal(t, []int64{after.Loads, after.Updates, after.Version}, []int64{1, before.Updates + 1, before.Version + 1})
			before = after
		}
		var want tally
		is.OK(t, s.sql.QueryRow("SELECT count(*), coalesce(sum(balance), 0) FROM account").Scan(&want.rows, &want.money))
		is.Equal(t, tallyOfSnapshot(t, is.Must(s.server.Find(t.Context(), hosted.Name()))), want)
		hosted.Remove()
	}
}

// follow opens a feed of the accounts' balances, and returns a function that gives its next item.
func (s *site) follow(arguments string) (source *object.Shadow, next func() string) {
	source = is.Must(s.office.Find(s.Context(), "account"))
	schema := is.Must(source.Ask(s.Context(), kqml.MustParseMessage("(ask-one :content (schema))")))
	question := fmt.Sprintf("(stream-all :content (follow :columns (%s) %s))", schema.Content().Get("columns").At(2), arguments)
	ctx, cancel := context.WithCancel(s.Context())
	s.Cleanup(cancel)
	feed := is.Must(source.Open(ctx, kqml.MustParseMessage(question)))
	next = func() string { return is.Must(feed.Next(ctx)).Content().String() }
	is.Equal(s, next(), "(quiet 1)")
	return source, next
}

func TestAFollowerChoosesRowsOrTransactions(t *testing.T) {
	s := onSQLite(t)
	s.openBank(1)
	_, rows := s.follow(`:feed 1 :beat "1h"`)
	_, transactions := s.follow(`:feed 2 :beat "1h" :transactions true`)
	_, parts := s.follow(`:feed 3 :beat "1h" :transactions true :bytes 1`)
	s.exec("UPDATE account SET balance = 99")
	is.Equal(t, rows()+rows(), "(deleted 2 (1 100))(inserted 3 (2 99))")
	is.Equal(t, transactions(), "(updated 2 ((1 100)) ((2 99)))")
	is.Equal(t, parts()+parts(), "(updating 2 ((1 100)) ())(updated 3 () ((2 99)))")
}

func TestAFeedWaitsUntilItsFollowerHasTakenWhatWasSent(t *testing.T) {
	s := onSQLite(t)
	s.openBank(2)
	source, next := s.follow(`:feed 1 :beat "20ms" :window 2`)
	s.exec("DELETE FROM account WHERE id > 0")
	var kinds []string
	for range 6 {
		kind, _, _ := strings.Cut(next(), " ")
		kinds = append(kinds, kind)
	}
	is.Equal(t, kinds[2:], slices.Repeat([]string{"(checking"}, 4))
	for deleted := strings.Count(kinds[1], "deleted"); deleted < 2; {
		item := kqml.MustParse(next())
		if item.At(0).Is("checking") {
			is.OK(t, source.Send(s.Context(), kqml.MustParseMessage(fmt.Sprintf("(tell :content (taken :feed 1 :item %s))", item.At(1)))))
		} else if item.At(0).Is("deleted") {
			deleted++
		}
	}
}
