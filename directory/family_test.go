package directory_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

// bankConfig is for a member that hosts the family of accounts.
func (s *site) bankConfig(name string) bond.Config {
	config := s.config(name, viaHub)
	config.Store.Kinds = []checkpoint.Kind{demo.StoredAccount}
	config.Creatable = append(config.Creatable, "account")
	return config
}

func (s *site) bank(name string) *bond.Server { return s.run(s.bankConfig(name)) }

func deposit(from *bond.Server, id string, amount int64) (int64, error) {
	return demo.Deposit.Call(ctx, demo.Accounts.Get(from.Executable, id), demo.DepositArgs{Amount: amount})
}

// openAccounts deposits 1 in each of some accounts, all at once.
func openAccounts(t *testing.T, from *bond.Server, prefix string, count int) {
	var opening sync.WaitGroup
	for i := range count {
		opening.Go(func() {
			if _, err := deposit(from, fmt.Sprint(prefix, i), 1); err != nil {
				t.Error(err)
			}
		})
	}
	opening.Wait()
}

// owners lists the family in small pages, and gives the executable for each id.
func (s *site) owners() map[string]string {
	owners := map[string]string{}
	for listing := (directory.Listing{Kind: "Account", Limit: 7}); ; {
		page := is.Must(directory.List.Call(ctx, s.hub.Local(directory.Name), listing))
		for _, e := range page {
			owners[strings.TrimPrefix(string(e.Name), "account/")] = string(e.Executable)
			listing.After = e.Address()
		}
		if len(page) < listing.Limit {
			return owners
		}
	}
}

func shares(owners map[string]string) map[string]int {
	counts := map[string]int{}
	for owner := range maps.Values(owners) {
		counts[owner]++
	}
	return counts
}

func TestAFamilyIsSpreadOverItsHosts(t *testing.T) {
	atSite(t, true, func(t *testing.T, s *site) {
		join := func(name string) *bond.Server {
			host := s.bank(name)
			is.OK(t, host.Directory.Sync(ctx)) // It gets no share until the directory has heard of it.
			return host
		}
		alpha := join("alpha")
		join("beta")
		outsider := s.start("outsider")
		openAccounts(t, outsider, "old", 120)
		old := s.owners()
		is.Equal(t, len(old), 120)
		is.Equal(t, min(shares(old)["alpha"], shares(old)["beta"]) > 45, true)

		began := time.Now()
		join("gamma")
		openAccounts(t, alpha, "new", 120)
		is.Equal(t, time.Since(began) < 50*time.Millisecond, true) // No call has waited for a periodic round.
		now := s.owners()
		is.Equal(t, shares(now)["gamma"] > 28 && shares(now)["gamma"] < 52, true)
		for id, owner := range old {
			is.Equal(t, is.Must(deposit(s.hub, id, 1)), 2)
			is.Equal(t, now[id], owner)
		}
	})
}

func TestFirstCallsThatRaceMeetOneObject(t *testing.T) {
	atSite(t, true, func(t *testing.T, s *site) {
		servers := []*bond.Server{s.hub, s.bank("alpha"), s.bank("beta")}
		var racing sync.WaitGroup
		for _, from := range servers {
			racing.Go(func() { openAccounts(t, from, "id", 40) })
		}
		s.bank("gamma") // This changes the choice for some names meanwhile.
		racing.Wait()
		for i := range 40 {
			is.Equal(t, is.Must(deposit(s.hub, fmt.Sprint("id", i), 0)), 3)
		}
		is.Equal(t, s.clashes(), "[]")
	})
}

func TestAnObjectWhoseHostIsAwayIsNeverMadeAnew(t *testing.T) {
	for how, takeAway := range map[string]func(*site, *bond.Server) (bringBack func()){
		"stopped": func(s *site, alpha *bond.Server) func() {
			s.stop(alpha)
			return func() { s.bank("alpha") }
		},
		"cut off": func(s *site, _ *bond.Server) func() {
			s.Partition("alpha")
			time.Sleep(time.Minute)
			return s.Heal
		},
		"stopped, and the directory restarted": func(s *site, alpha *bond.Server) func() {
			s.stop(alpha, s.hub)
			s.startHub()
			time.Sleep(time.Second)
			return func() { s.bank("alpha") }
		},
	} {
		t.Run(how, func(t *testing.T) {
			atSite(t, true, func(t *testing.T, s *site) {
				alpha, beta := s.bank("alpha"), s.bank("beta")
				openAccounts(t, beta, "id", 12)
				owners := s.owners()

				bringBack := takeAway(s, alpha)
				for id, owner := range owners {
					if _, err := deposit(beta, id, 0); owner == "alpha" {
						is.Failure(t, err, object.ErrUnreachable, "alpha")
					} else {
						is.OK(t, err)
					}
				}
				is.Equal(t, s.owners(), owners)
				openAccounts(t, beta, "meanwhile", 12)

				bringBack()
				time.Sleep(time.Minute)
				for id := range s.owners() {
					is.Equal(t, is.Must(deposit(s.hub, id, 1)), 2)
				}
				is.Equal(t, s.clashes(), "[]")
			})
		})
	}
}

func TestASilentHostIsPassedOver(t *testing.T) {
	atSite(t, true, func(t *testing.T, s *site) {
		s.bank("alpha")
		s.bank("beta")
		s.Partition("alpha")
		openAccounts(t, s.hub, "id", 12)
		s.Heal()
		time.Sleep(time.Minute)
		is.Equal(t, shares(s.owners()), map[string]int{"beta": 12})
		is.Equal(t, s.clashes(), "[]")
	})
}

func TestAFamilyWithNoHostIsUnreachable(t *testing.T) {
	atSite(t, true, func(t *testing.T, s *site) {
		is.Failure(t, is.Err(deposit(s.hub, "ann", 1)), object.ErrUnknownReceiver)
		s.stop(s.bank("alpha"), s.hub)
		s.startHub()
		is.Failure(t, is.Err(deposit(s.hub, "ann", 1)), object.ErrUnreachable, "family account")
		is.Failure(t, is.Err(s.hub.Find(ctx, "other/ann")), object.ErrUnknownReceiver)
	})
}

// The data in testdata/format-2 must open in every release. Never rewrite it.
func TestFormat2Opens(t *testing.T) {
	atSite(t, false, func(t *testing.T, s *site) {
		s.stop(s.hub)
		s.dirs["hub"] = is.CopyOf(t, "testdata/format-2/hub")
		s.startHub()
		is.Failure(t, is.Err(deposit(s.hub, "ann", 1)), object.ErrUnreachable, "stored in alpha")
		is.Failure(t, is.Err(deposit(s.hub, "bob", 1)), object.ErrUnreachable, "family account")
	})
}

func TestADurableFamilyNeedsADirectoryWithData(t *testing.T) {
	atSite(t, false, func(t *testing.T, s *site) {
		alpha := s.bank("alpha")
		for _, from := range []*bond.Server{alpha, s.hub} {
			is.Failure(t, is.Err(deposit(from, "ann", 1)), object.ErrFailed, "start hub with --data")
		}
	})
}

func TestAFamilyInMemoryHasOneOwnerAfterACut(t *testing.T) {
	atSite(t, false, func(t *testing.T, s *site) {
		s.dirs["alpha"] = ""
		s.dirs["beta"] = ""
		alpha := s.bank("alpha")
		is.Equal(t, is.Must(deposit(s.hub, "ann", 100)), 100)
		beta := s.bank("beta")
		s.stop(s.hub)
		s.startHub()
		time.Sleep(time.Second)
		is.Equal(t, is.Must(deposit(beta, "ann", 1)), 101)

		s.Partition("alpha")
		time.Sleep(time.Minute)
		is.Equal(t, is.Must(deposit(s.hub, "ann", 1)), 1)
		s.Heal()
		time.Sleep(time.Minute)
		is.Equal(t, is.Must(deposit(alpha, "ann", 1)), 2)
	})
}

func TestAHostWithoutDataTakesNothingFromOneWithIt(t *testing.T) {
	atSite(t, true, func(t *testing.T, s *site) {
		s.dirs["volatile"] = ""
		s.bank("alpha")
		openAccounts(t, s.bank("volatile"), "id", 12)
		is.Equal(t, shares(s.owners()), map[string]int{"alpha": 12})
	})
}

func TestEverySpellingOfAnIDLeadsToOneObject(t *testing.T) {
	atSite(t, true, func(t *testing.T, s *site) {
		old := s.start("old", "account/%62ob", "account/zoe")
		alpha := s.bank("alpha")
		client := s.Start(object.Config{Name: "client", Connect: old.URLs()})
		for i, name := range []string{"account/ann", "ACCOUNT/ANN", "account/%61nn", "account/%61%6En"} {
			for j, from := range []*object.Executable{alpha.Executable, s.hub.Executable, client} {
				balance := is.Must(demo.Deposit.Call(ctx, is.Must(from.Find(ctx, name)), demo.DepositArgs{Amount: 1}))
				is.Equal(t, balance, int64(3*i+j+1))
			}
		}
		longest := strings.Repeat("É", 100)
		is.Equal(t, is.Must(deposit(old, longest, 1)), 1)
		is.Equal(t, ids(t, client), []string{longest, "ann"})
		for name, cause := range map[string]string{"account/": "empty", "account/%zz": "hexadecimal", "account/" + strings.Repeat("x", 201): "200"} {
			is.Failure(t, is.Err(old.Find(ctx, name)), object.ErrBadArgument, cause)
		}
		is.Equal(t, is.Must(maker(s.hub, "account/%62ob")), "old")
		is.Equal(t, is.Must(maker(alpha, "account/zoe")), "old")
	})
}

func ids(t *testing.T, from *object.Executable) (all []string) {
	for id, err := range demo.Accounts.IDs(ctx, from) {
		is.OK(t, err)
		all = append(all, id)
	}
	return all
}

func TestDestroyingNeedsNoServersName(t *testing.T) {
	atSite(t, true, func(t *testing.T, s *site) {
		alpha, beta := s.bank("alpha"), s.bank("beta")
		client := s.Start(object.Config{Name: "client", Connect: beta.URLs()})
		for _, from := range []*object.Executable{alpha.Executable, beta.Executable, s.hub.Executable, client} {
			held := demo.Accounts.Get(from, "Ann")
			is.Equal(t, is.Must(demo.Deposit.Call(ctx, held, demo.DepositArgs{Amount: 5})), 5)
			is.Equal(t, ids(t, from), []string{"Ann"})
			is.OK(t, demo.Accounts.Destroy(ctx, from, "Ann"))
			is.Equal(t, len(ids(t, from)), 0)
			is.OK(t, demo.Accounts.Destroy(ctx, from, "Ann"))
			is.Equal(t, is.Must(object.Get[int64](ctx, held, "balance")), 0)
		}
		is.Failure(t, demo.Accounts.Destroy(ctx, client, ""), object.ErrBadArgument, "empty")
	})
}

func TestAnExecutableWithNoDirectoryListsAndDestroys(t *testing.T) {
	exe := is.Must(object.Start(object.Config{}))
	defer exe.Close()
	is.Must(checkpoint.Open(exe, checkpoint.Config{Kinds: []checkpoint.Kind{demo.StoredAccount}}))
	var want []string
	for i := range 1002 { // That is more than a page.
		want = append(want, fmt.Sprintf("%04d", i))
		is.Must(demo.Deposit.Call(ctx, demo.Accounts.Get(exe, want[i]), demo.DepositArgs{Amount: 1}))
	}
	is.OK(t, demo.Accounts.Destroy(ctx, exe, want[0]))
	is.OK(t, demo.Accounts.Destroy(ctx, exe, "unused"))
	is.Equal(t, ids(t, exe), want[1:])
}

func TestAnAgentNeverMeetsAnUnknownReceiver(t *testing.T) {
	atSite(t, true, func(t *testing.T, s *site) {
		alpha, outsider := s.bank("alpha"), s.start("outsider")
		agents := []*objecttest.Agent{s.Dial("a", alpha.URLs()[0]), s.Dial("b", outsider.URLs()[0]), s.Dial("c", s.hub.URLs()[0])}
		for round := range 4 {
			s.bank(fmt.Sprint("host", round)) // The object may come back in another place.
			for _, agent := range agents {
				agent.Send("(achieve :receiver account/ann :reply-with q :content (deposit :amount 5))")
				is.Equal(t, agent.Receive().Content().String(), "5")
				is.OK(t, demo.Accounts.Destroy(ctx, s.hub.Executable, "ann"))
			}
		}
	})
}

func TestMessagesKeepTheirOrderWhileAnObjectIsPlaced(t *testing.T) {
	atSite(t, true, func(t *testing.T, s *site) {
		alpha := s.bank("alpha")
		agent := s.Dial("agent", alpha.URLs()[0])
		time.Sleep(time.Second)
		// The search for an object that is nowhere to be had holds up the first message.
		s.start("silent")
		s.Partition("silent")
		agent.Send("(ask-one :receiver nobody :reply-with q :content (get value))")
		agent.Send("(achieve :receiver account/ann :reply-with first :content (deposit :amount 1))")
		synctest.Wait()
		is.Must(deposit(alpha, "ann", 0))
		agent.Send("(achieve :receiver account/ann :reply-with second :content (deposit :amount 10))")
		answers, _ := agent.Drain(5 * time.Second)
		second := slices.IndexFunc(answers, func(m kqml.Message) bool { return m.Get(kqml.InReplyTo).Is("second") })
		is.Equal(t, answers[second].Content().String(), "11")
	})
}

func TestAnObjectThatWasOnlyReadGivesUpItsName(t *testing.T) {
	atSite(t, true, func(t *testing.T, s *site) {
		alpha := s.bank("alpha")
		is.Equal(t, is.Must(object.Get[int64](ctx, demo.Accounts.Get(s.hub.Executable, "ann"), "balance")), 0)
		is.Equal(t, len(s.owners()), 0)
		s.stop(alpha)
		s.bank("alpha")
		existing := directory.Query{Name: "account/ann", Existing: true}
		is.Failure(t, is.Err(directory.Find.Call(ctx, s.hub.Local(directory.Name), existing)), object.ErrSorry)
	})
}
