package directory_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

// A site is a central directory named hub, and members that keep their data across restarts.
type site struct {
	*objecttest.Network
	t    *testing.T
	hub  *bond.Server
	dirs map[string]string
}

func atSite(t *testing.T, hubHasData bool, test func(*testing.T, *site)) {
	synctest.Test(t, func(t *testing.T) {
		s := &site{Network: objecttest.NewNetwork(t, 1), t: t, dirs: map[string]string{}}
		if !hubHasData {
			s.dirs["hub"] = ""
		}
		s.startHub()
		test(t, s)
	})
}

func withAndWithoutData(t *testing.T, test func(*testing.T, *site)) {
	t.Run("hub with data", func(t *testing.T) { atSite(t, true, test) })
	t.Run("hub without data", func(t *testing.T) { atSite(t, false, test) })
}

func (s *site) config(name string, d directory.Config, objects ...string) bond.Config {
	if _, chosen := s.dirs[name]; !chosen {
		s.dirs[name] = s.t.TempDir()
	}
	config := bond.Config{
		Config:    s.Config(object.Config{Name: name, Network: s.Host(name)}),
		Directory: d,
		Store:     checkpoint.Config{Dir: s.dirs[name]},
		Creatable: []string{checkpoint.Record},
	}
	for _, o := range objects {
		config.Objects = append(config.Objects, bond.Object{Name: o, Kind: checkpoint.Record, State: madeBy(name)})
	}
	return config
}

func (s *site) run(config bond.Config) *bond.Server {
	server := is.Must(bond.Start(config))
	s.t.Cleanup(func() { is.OK(s.t, server.Close()) })
	return server
}

// start runs a member, with some configured objects.
func (s *site) start(name string, objects ...string) *bond.Server {
	return s.run(s.config(name, viaHub, objects...))
}

// alone runs a member's data with no directory.
func (s *site) alone(name string) *bond.Server { return s.run(s.config(name, directory.Config{})) }

func (s *site) startHub() { s.hub = s.run(s.config("hub", directory.Config{Central: true})) }

func (s *site) stop(servers ...*bond.Server) {
	synctest.Wait()
	for _, server := range servers {
		is.OK(s.t, server.Close())
	}
	synctest.Wait()
}

func (s *site) clashes() string {
	return fmt.Sprint(is.Must(directory.Clashes.Call(ctx, s.hub.Local(directory.Name), directory.ClashListing{})))
}

func madeBy(executable string) kqml.Value { return kqml.MustParse("(:maker " + executable + ")") }

func create(at *bond.Server, name string) error {
	return is.Err(at.Store.Add(ctx, name, checkpoint.Record, madeBy(at.Name())))
}

// maker says which executable made the object that a name leads to.
func maker(from *bond.Server, name string) (kqml.Symbol, error) {
	found, err := from.Find(ctx, name)
	if err != nil {
		return "", err
	}
	return object.Get[kqml.Symbol](ctx, found, "maker")
}

func release(at *bond.Server, executable kqml.Symbol) (int, error) {
	return directory.Release.Call(ctx, at.Local(directory.Name), directory.ReleaseArgs{Executable: executable})
}

func TestANameIsKeptWhileItsExecutableIsDown(t *testing.T) {
	withAndWithoutData(t, func(t *testing.T, s *site) {
		alpha := s.alone("alpha")
		is.OK(t, create(alpha, "Passive"))
		s.stop(alpha)
		alpha = s.start("alpha")
		beta := s.start("beta")
		s.dirs["volatile"] = ""
		volatile := s.start("volatile")
		is.OK(t, create(alpha, "active"))
		is.Failure(t, create(beta, "passive"), object.ErrNameTaken, "alpha")
		held := is.Must(beta.Find(ctx, "active"))

		s.stop(alpha)
		for _, name := range []string{"passive", "active", "active@alpha", "resident@alpha", "alpha"} {
			is.Failure(t, is.Err(beta.Find(ctx, name)), object.ErrUnreachable, "alpha")
		}
		is.Failure(t, is.Err(object.Get[string](ctx, held, "maker")), object.ErrUnreachable)
		for _, at := range []*bond.Server{beta, volatile, s.hub} {
			is.Failure(t, create(at, "ACTIVE"), object.ErrNameTaken, "alpha")
		}
		agent := s.Dial("x", beta.URLs()[0])
		agent.Send("(ask-one :receiver passive :reply-with q :content (get maker))")
		is.Mentions(t, agent.Receive().String(), ":code unreachable")
		is.Failure(t, is.Err(beta.Find(ctx, "other")), object.ErrUnknownReceiver)
		is.OK(t, create(beta, "other"))

		s.start("alpha")
		is.Equal(t, is.Must(object.Get[kqml.Symbol](ctx, held, "maker")), "alpha")
		is.Equal(t, is.Must(maker(beta, "passive")), "alpha")
	})
}

func TestNamesOfObjectsInMemoryEndWithTheirExecutable(t *testing.T) {
	atSite(t, true, func(t *testing.T, s *site) {
		s.dirs["volatile"] = ""
		volatile, beta := s.start("volatile"), s.start("beta")
		is.OK(t, create(volatile, "note"))
		is.Failure(t, create(beta, "note"), object.ErrNameTaken, "volatile")
		s.stop(volatile)
		is.Failure(t, is.Err(beta.Find(ctx, "note")), object.ErrUnknownReceiver)
		is.OK(t, create(beta, "note"))
	})
}

func TestAnExecutableThatReturnsWithoutItsDataKeepsItsNames(t *testing.T) {
	atSite(t, true, func(t *testing.T, s *site) {
		beta := s.start("beta")
		s.stop(s.start("alpha", "account"))
		s.dirs["alpha"] = ""
		s.start("alpha")
		is.Failure(t, is.Err(beta.Find(ctx, "account")), object.ErrUnreachable, "without its data")
		is.Failure(t, create(beta, "account"), object.ErrNameTaken)
	})
}

func TestOfConcurrentCreatesOneSucceeds(t *testing.T) {
	withAndWithoutData(t, func(t *testing.T, s *site) {
		s.dirs["volatile"] = ""
		servers := []*bond.Server{s.start("alpha"), s.start("beta"), s.start("volatile"), s.hub}
		s.SetFaults(objecttest.Faults{MaxDelay: 3 * time.Millisecond})
		for i := range 20 {
			name := fmt.Sprint("account", i)
			rivals := slices.Concat(servers[:3], servers[i%4:i%4+1])
			outcomes := make([]error, len(rivals))
			var creating sync.WaitGroup
			for j, at := range rivals {
				creating.Go(func() { outcomes[j] = create(at, name) })
			}
			creating.Wait()
			winner := slices.Index(outcomes, nil)
			for j, err := range outcomes {
				if j != winner {
					is.Failure(t, err, object.ErrNameTaken)
				}
			}
			for _, from := range servers {
				is.Equal(t, string(is.Must(maker(from, name))), rivals[winner].Name())
			}
		}
		is.Equal(t, s.clashes(), "[]")
	})
}

func TestOnlyCreateWaitsForTheDirectory(t *testing.T) {
	atSite(t, true, func(t *testing.T, s *site) {
		beta := s.start("beta")
		s.Partition("hub")
		is.Failure(t, create(beta, "late"), object.ErrUnreachable)
		s.Heal()
		s.stop(s.hub)

		began := time.Now()
		alpha := s.start("alpha", "configured")
		is.Must(alpha.Store.Ensure(ctx, "ensured", checkpoint.Record, madeBy("alpha")))
		is.Equal(t, is.Must(maker(alpha, "configured")), "alpha")
		is.Failure(t, create(alpha, "created"), object.ErrUnreachable)
		is.Equal(t, alpha.Object("created"), nil)
		is.Equal(t, time.Since(began) < time.Second, true)

		s.startHub()
		is.Failure(t, create(s.hub, "ensured"), object.ErrNameTaken, "alpha") // which has yet to join
		is.OK(t, create(s.hub, "late"))
	})
}

func TestADestroyedNameIsFreeAtOnce(t *testing.T) {
	atSite(t, true, func(t *testing.T, s *site) {
		alpha, beta := s.start("alpha", "a", "b"), s.start("beta")
		s.SetFaults(objecttest.Faults{MaxDelay: 20 * time.Millisecond})
		is.OK(t, alpha.Store.Remove("a"))
		is.OK(t, create(beta, "a"))
		is.OK(t, alpha.Store.Remove("b"))
		s.Partition("alpha")
		is.OK(t, create(beta, "b"))
		s.Heal()
	})
}

// The directory has a name that the store lacks after a crash between reserving and writing, and
// after one between destroying and releasing.
func TestANameThatItsStoreLacksIsReleasedAtTheNextStart(t *testing.T) {
	withAndWithoutData(t, func(t *testing.T, s *site) {
		alpha, beta := s.start("alpha", "kept", "destroyed"), s.start("beta")
		beforeTheWrite := is.CopyOf(t, s.dirs["alpha"])
		is.OK(t, create(alpha, "reserved"))
		s.stop(alpha)
		s.dirs["alpha"] = beforeTheWrite
		alpha = s.alone("alpha")
		is.OK(t, alpha.Store.Remove("destroyed"))
		s.stop(alpha)

		s.stop(s.start("alpha"))
		is.OK(t, errors.Join(create(beta, "reserved"), create(beta, "destroyed")))
		is.Failure(t, create(beta, "kept"), object.ErrNameTaken)
	})
}

func TestACreateThatFailsLeavesItsNameFree(t *testing.T) {
	atSite(t, true, func(t *testing.T, s *site) {
		config := s.config("alpha", viaHub)
		config.Store.MaxBytes = 1 << 20
		alpha, beta := s.run(config), s.start("beta")
		tooLarge := kqml.MustParse(fmt.Sprintf(`(:text "%02000000d")`, 0))
		is.Failure(t, is.Err(alpha.Store.Add(ctx, "big", checkpoint.Record, tooLarge)), checkpoint.ErrFull)
		s.stop(alpha)
		is.OK(t, create(beta, "big"))
	})
}

func TestNamesFollowMoves(t *testing.T) {
	withAndWithoutData(t, func(t *testing.T, s *site) {
		alpha := s.start("alpha", "account")
		loser, beta := s.start("loser", "account"), s.start("beta")
		is.OK(t, alpha.Store.Move(ctx, "account", "beta"))
		s.stop(alpha)
		is.Equal(t, s.clashes(), "[{account beta [loser]}]")
		is.Equal(t, is.Must(maker(loser, "account")), "alpha")

		alpha = s.start("alpha")
		is.OK(t, beta.Store.Move(ctx, "account", "alpha"))
		gamma := s.start("gamma")
		is.OK(t, loser.Store.Move(ctx, "account", "gamma"))
		synctest.Wait()
		is.Equal(t, s.clashes(), "[{account alpha [gamma]}]")
		for _, at := range []*bond.Server{alpha, beta, loser, gamma} {
			agent := s.Dial("x", at.URLs()[0])
			agent.Send("(ask-one :receiver account :reply-with q :content (get maker))")
			is.Equal(t, agent.Receive().Content().String(), "(maker alpha)")
		}
		s.stop(alpha)
		is.Failure(t, is.Err(maker(s.hub, "account")), object.ErrUnreachable, "alpha")
	})
}

func TestAMoveThatTheDirectoryMissedIsLearnedFromItsSource(t *testing.T) {
	atSite(t, true, func(t *testing.T, s *site) {
		s.stop(s.start("alpha", "account"))
		beta := s.alone("beta")
		config := s.config("alpha", directory.Config{})
		config.Connect = beta.URLs()
		alpha := s.run(config)
		is.OK(t, alpha.Store.Move(ctx, "account", "beta"))
		s.stop(alpha, beta)

		s.start("alpha")
		is.Failure(t, create(s.hub, "account"), object.ErrNameTaken, "beta")
		s.start("beta")
		is.Equal(t, is.Must(maker(s.hub, "account")), "alpha")
		is.Equal(t, s.clashes(), "[]")
	})
}

func TestTheLoserOfAClashNeverGetsTheBareName(t *testing.T) {
	withAndWithoutData(t, func(t *testing.T, s *site) {
		alpha := s.start("alpha", "account")
		beta := s.start("beta", "account")
		s.dirs["volatile"] = ""
		volatile := s.start("volatile", "account")
		is.Equal(t, s.clashes(), "[{account alpha [beta]}]")
		is.Failure(t, beta.Directory.Claim(ctx, "account"), object.ErrNameTaken, "alpha")
		var held []*object.Shadow
		for _, from := range []*bond.Server{s.hub, beta, volatile} {
			is.Equal(t, is.Must(maker(from, "account")), "alpha")
			is.Equal(t, is.Must(maker(from, "account@beta")), "beta")
			held = append(held, is.Must(from.Find(ctx, "account")))
		}

		s.stop(alpha)
		time.Sleep(time.Minute)
		for _, shadow := range held {
			is.Failure(t, is.Err(object.Get[string](ctx, shadow, "maker")), object.ErrUnreachable, "alpha")
		}
		is.Equal(t, is.Must(directory.List.Call(ctx, s.hub.Local(directory.Name), directory.Listing{})), nil)

		s.stop(beta, volatile, s.hub)
		beta = s.start("beta", "account")
		is.Failure(t, is.Err(maker(beta, "account")), object.ErrUnreachable)
		s.startHub()
		is.Failure(t, is.Err(maker(s.hub, "account")), object.ErrUnreachable, "alpha")
		is.Failure(t, is.Err(maker(beta, "account")), object.ErrUnreachable, "alpha")

		alpha = s.start("alpha")
		is.Equal(t, is.Must(maker(beta, "account")), "alpha")
		is.OK(t, alpha.Store.Remove("account"))
		is.Equal(t, is.Must(maker(s.hub, "account")), "beta")
		is.Equal(t, s.clashes(), "[]")
	})
}

func TestAnOperatorReleasesTheNamesOfAnExecutableThatIsGone(t *testing.T) {
	withAndWithoutData(t, func(t *testing.T, s *site) {
		alpha := s.start("alpha", "account", "only")
		beta := s.start("beta", "account")
		is.Failure(t, is.Err(release(beta, "alpha")), object.ErrDenied, "alpha is up")
		is.Failure(t, is.Err(release(beta, "nobody")), object.ErrSorry)
		s.stop(alpha)
		is.Equal(t, is.Must(release(beta, "ALPHA")), 2)
		s.stop(s.hub)
		is.Equal(t, is.Must(maker(beta, "account")), "beta")

		s.startHub()
		is.Failure(t, is.Err(s.hub.Find(ctx, "only")), object.ErrUnknownReceiver)
		is.OK(t, create(beta, "only"))
		s.start("alpha")
		is.Equal(t, s.clashes(), "[{account beta [alpha]} {only beta [alpha]}]")
		page := is.Must(directory.Clashes.Call(ctx, beta.Local(directory.Name), directory.ClashListing{After: "account", Limit: 1}))
		is.Equal(t, fmt.Sprint(page), "[{only beta [alpha]}]")
	})
}

func TestACentralDirectoryWithoutDataDoesNotGuess(t *testing.T) {
	atSite(t, false, func(t *testing.T, s *site) {
		beta := s.start("beta")
		s.stop(s.start("alpha", "account"), s.hub)
		s.startHub()
		is.Failure(t, is.Err(s.hub.Find(ctx, "account")), object.ErrUnreachable, "alpha")
		is.Failure(t, create(beta, "account"), object.ErrUnreachable, "alpha")

		s.stop(s.start("alpha"))
		is.Failure(t, create(beta, "account"), object.ErrNameTaken, "alpha")
		is.Failure(t, is.Err(s.hub.Find(ctx, "other")), object.ErrUnknownReceiver)

		s.stop(s.hub)
		s.startHub()
		is.Must(release(s.hub, "alpha"))
		is.OK(t, create(beta, "account"))
	})
}

func TestASilentMemberIsNotTakenToLackAName(t *testing.T) {
	atSite(t, false, func(t *testing.T, s *site) {
		s.start("alpha")
		s.Partition("alpha")
		is.Failure(t, is.Err(s.hub.Find(ctx, "anything")), object.ErrUnreachable, "alpha")
		s.Heal()
	})
}

func TestManyNamesAreListedAndReadInTheBackground(t *testing.T) {
	const names = 4500 // three pages
	atSite(t, true, func(t *testing.T, s *site) {
		alpha := s.alone("alpha")
		var creating sync.WaitGroup
		for i := range names {
			creating.Go(func() { is.OK(t, create(alpha, fmt.Sprintf("n%04d", i))) })
		}
		creating.Wait()
		s.stop(alpha)

		s.SetFaults(objecttest.Faults{MaxDelay: 20 * time.Millisecond})
		alpha = s.start("alpha")
		s.Partition("alpha") // before its last page
		s.Cut("alpha", "hub")
		s.stop(alpha, s.hub)
		s.Heal()
		s.startHub()
		is.Failure(t, create(s.hub, "n0000"), object.ErrNameTaken)
		is.Failure(t, create(s.hub, "n4499"), object.ErrUnreachable, "has not listed")

		alpha = s.start("alpha")
		is.Failure(t, create(s.hub, "n4499"), object.ErrNameTaken)
		is.OK(t, alpha.Directory.Sync(ctx))
		s.stop(alpha, s.hub)
		s.startHub()
		is.Failure(t, is.Err(s.hub.Find(ctx, "n4499")), object.ErrUnreachable, "which is down")
		is.Equal(t, is.Must(release(s.hub, "alpha")), names)
	})
}

// The data in testdata/format-1 must open in every release. Never rewrite it.
func TestFormat1Opens(t *testing.T) {
	atSite(t, false, func(t *testing.T, s *site) {
		s.stop(s.hub)
		s.dirs["hub"] = is.CopyOf(t, "testdata/format-1/hub")
		s.dirs["beta"] = is.CopyOf(t, "testdata/format-1/beta")
		beta := s.start("beta")
		is.Failure(t, is.Err(maker(beta, "account")), object.ErrUnreachable)
		is.Equal(t, is.Must(maker(beta, "account@beta")), "beta")

		s.startHub()
		is.Equal(t, s.clashes(), "[{Account alpha [beta]}]")
		is.Failure(t, create(beta, "hall"), object.ErrNameTaken, "alpha")
		is.Failure(t, create(beta, "other"), object.ErrUnreachable, "gamma")
	})
}

func TestNamesThatCannotBeReadAreRefused(t *testing.T) {
	for code, change := range map[error]store.Change{
		checkpoint.ErrNewer:   {Bucket: "directory", Key: "format", Value: []byte("3")},
		checkpoint.ErrDamaged: {Bucket: "names", Key: "account", Value: []byte("account")},
	} {
		dir := t.TempDir()
		db := is.Must(store.Open(filepath.Join(dir, "directory"), 0))
		is.OK(t, errors.Join(db.Write(change), db.Close()))
		_, err := bond.Start(bond.Config{Directory: directory.Config{Central: true, Dir: dir}})
		is.Failure(t, err, code, dir)
	}
}

func TestAClientFindsWhatAPlainMessageReaches(t *testing.T) {
	atSite(t, true, func(t *testing.T, s *site) {
		alpha, beta := s.start("alpha", "account"), s.start("beta")
		outsider := s.Start(object.Config{Name: "outsider", Connect: beta.URLs()})
		is.Must(outsider.Add("laser", printerKind, nil))
		config := s.config("server", directory.Config{})
		config.Connect = beta.URLs()
		clients := []*object.Executable{s.Start(object.Config{Name: "client", Connect: beta.URLs()}), s.run(config).Executable}
		synctest.Wait()
		for _, client := range clients {
			for _, name := range []string{"account", "account@alpha"} {
				is.Equal(t, is.Must(object.Get[kqml.Symbol](ctx, is.Must(client.Find(ctx, name)), "maker")), "alpha")
			}
			is.Equal(t, is.Must(object.AskStatus.Call(ctx, is.Must(client.Find(ctx, "resident@alpha")), struct{}{})).Name, "alpha")
			is.Equal(t, where(is.Must(client.Find(ctx, "laser@outsider"))), "laser@outsider")
			is.Failure(t, is.Err(client.Find(ctx, "nobody")), object.ErrUnknownReceiver)
		}
		s.stop(alpha)
		for _, client := range clients {
			is.Failure(t, is.Err(client.Find(ctx, "account")), object.ErrUnreachable, "alpha")
		}
		s.stop(beta)
		for _, client := range clients {
			is.Failure(t, is.Err(client.Find(ctx, "nobody")), object.ErrUnreachable)
		}
	})
}
