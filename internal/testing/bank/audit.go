package bank

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bondkqml/bond/internal/base/blocking"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

// A Report is the result of an audit.
type Report struct {
	Deposited, Held int          // These are the money that was paid in, and the sum of the balances.
	Calls           int          // This counts the keyed calls that were answered, without their repeats.
	Steps           map[Step]int // This counts the entries.
	Alarms          int          // This counts those that have rung.
	Accounts        []string
	Problems        []string
}

// Transfers counts the payments that have gone from one account to another.
func (r Report) Transfers() int { return r.Steps[credited] }

func (r *Report) complain(format string, args ...any) {
	r.Problems = append(r.Problems, fmt.Sprintf(format, args...))
}

// Audit reads all the accounts once they have nothing pending, and checks that each payment has taken
// each of its steps once. No call of Pay may be under way.
func (b *Book) Audit(exe *object.Executable) Report {
	r := Report{Calls: len(b.calls), Steps: map[Step]int{}, Problems: slices.Clone(b.problems)}
	statements, err := b.readStatements(exe)
	if err != nil {
		r.complain("%v", err)
		return r
	}
	b.checkAnswers(&r, statements)
	b.checkSteps(&r, statements)
	b.checkOrder(&r, statements)
	for id, s := range statements {
		r.Accounts = append(r.Accounts, id)
		r.Held += s.Balance
	}
	if r.Held != r.Deposited {
		r.complain("the total is wrong: %d was paid in, and the accounts hold %d", r.Deposited, r.Held)
	}
	return r
}

// Recount returns what the audited accounts hold now.
func (r Report) Recount(ctx context.Context, exe *object.Executable) (held int, err error) {
	for _, id := range r.Accounts {
		s, err := read(ctx, askStatement, accounts.Get(exe, id))
		if err != nil {
			return 0, fmt.Errorf("cannot read %s: %w", id, err)
		}
		held += s.Balance
	}
	return held, nil
}

func (b *Book) readStatements(exe *object.Executable) (map[string]statement, error) {
	ctx, cancel := context.WithTimeout(context.Background(), b.Patience)
	defer cancel()
	// A credit leads to nothing more, so an account that has had nothing pending stays so.
	if err := b.eachAccount(func(id string) error { return awaitRest(ctx, accounts.Get(exe, id)) }); err != nil {
		return nil, err
	}
	var mu sync.Mutex
	statements := map[string]statement{}
	err := b.eachAccount(func(id string) error {
		s, err := read(ctx, askStatement, accounts.Get(exe, id))
		mu.Lock()
		defer mu.Unlock()
		statements[id] = s
		return err
	})
	return statements, err
}

func (b *Book) eachAccount(f func(id string) error) error {
	ids := map[string]bool{}
	for _, o := range b.orders {
		ids[o.from] = true
		ids[o.To] = true
	}
	delete(ids, "")
	var group errgroup.Group
	group.SetLimit(16)
	for id := range ids {
		group.Go(func() error {
			if err := f(id); err != nil {
				return fmt.Errorf("cannot audit %s: %w", id, err)
			}
			return nil
		})
	}
	return group.Wait()
}

const pollPause = 100 * time.Millisecond

func awaitRest(ctx context.Context, account *object.Shadow) error {
	for {
		pending, err := read(ctx, checkpoint.AskPending, account)
		if err != nil || len(pending.Alarms)+len(pending.Outboxes) == 0 {
			return err
		}
		if blocking.Sleep(ctx, pollPause) != nil {
			return fmt.Errorf("this is still pending: %+v", pending)
		}
	}
}

// read keeps asking, as the servers may be finding each other after a restart.
func read[R any](ctx context.Context, op object.Operation[struct{}, R], account *object.Shadow) (R, error) {
	for {
		result, err := op.Call(ctx, account, struct{}{})
		if err == nil || blocking.Sleep(ctx, pollPause) != nil {
			return result, err
		}
	}
}

// checkAnswers looks for the entry that each answer has promised.
func (b *Book) checkAnswers(r *Report, statements map[string]statement) {
	for _, c := range b.calls {
		entries := statements[c.account].Entries
		var isKept bool
		if c.outcome.isOverdrawn {
			isKept = slices.Contains(entries, Entry{c.payment.Number, bounced})
		} else if c.outcome.place < len(entries) {
			e := entries[c.outcome.place]
			isKept = e.Number == c.payment.Number && (e.Step == c.step || e.Step == tooLate && c.step == revoked)
		}
		if !isKept {
			r.complain("%s was answered with %+v, which the account does not show", c, c.outcome)
		}
	}
}

// courses lists the steps that a payment may have taken in the end, in alphabetical order.
var courses = []string{
	"deposited",
	"bounced",
	"credited debited",
	"revoked scheduled",
	"bounced scheduled",
	"bounced scheduled too-late",
	"credited debited scheduled",
	"credited debited scheduled too-late",
}

func isComplete(steps []string) bool {
	return slices.Contains(courses, strings.Join(slices.Sorted(slices.Values(steps)), " "))
}

func (b *Book) checkSteps(r *Report, statements map[string]statement) {
	taken := make([][]string, len(b.orders))
	for id, s := range statements {
		for _, e := range s.Entries {
			r.Steps[e.Step]++
			taken[e.Number] = append(taken[e.Number], string(e.Step))
			if id != b.orders[e.Number].accountOf(e.Step) {
				r.complain("payment %d was %s at the wrong account, %s", e.Number, e.Step, id)
			}
		}
	}
	for _, o := range b.orders {
		if o.from == "" {
			r.Deposited += o.Amount
		}
		if !isComplete(taken[o.Number]) {
			r.complain("payment %d from %q to %q has taken the steps %v", o.Number, o.from, o.To, taken[o.Number])
		}
	}
	r.Alarms = r.Steps[scheduled] - r.Steps[revoked]
}

func (o order) accountOf(step Step) string {
	if step == deposited || step == credited {
		return o.To
	}
	return o.from
}

// checkOrder checks that one account's credits to another have come in the order of its debits.
func (b *Book) checkOrder(r *Report, statements map[string]statement) {
	type route struct{ from, to string }
	numbers := map[Step]map[route][]int{debited: {}, credited: {}}
	for _, s := range statements {
		for _, e := range s.Entries {
			if byRoute := numbers[e.Step]; byRoute != nil {
				o := b.orders[e.Number]
				byRoute[route{o.from, o.To}] = append(byRoute[route{o.from, o.To}], e.Number)
			}
		}
	}
	for way, sent := range numbers[debited] {
		if received := numbers[credited][way]; !slices.Equal(sent, received) {
			r.complain("%s has debited %v, but %s has credited %v", way.from, sent, way.to, received)
		}
	}
}
