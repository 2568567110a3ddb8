package subprotocol_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"

	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/subprotocol"
)

type (
	none   = struct{}
	secret struct {
		Key   string `kqml:",required"`
		Nonce int    `kqml:",required"`
		Note  string
	}
	challenge struct {
		Nonce int
		Key   string
	}

	// A vault's steps fail as often as it is told, and then work.
	vault struct {
		State  string `kqml:"state,readonly"`
		faults map[string][]error
		got    secret
	}
)

var (
	errSlips = errors.New("it works, but the vault falls shut")

	opening   = object.NewSubprotocol("opening", object.States("state", "shut", "unlocked", "open", "welded"))
	vaultKind = is.Must(object.NewKind("vault",
		object.HandleFunc(object.Ask[none, challenge](opening, "challenge"), func(context.Context, none) (challenge, error) { return challenge{7, "theirs"}, nil }),
		object.Handle(object.Achieve[secret, none](opening, "unlock", object.Leads("shut", "unlocked")), func(v *vault, _ context.Context, s secret) (none, error) {
			v.got = s
			return none{}, v.fault("unlock")
		}),
		step("pull"), step("lever")))
)

func step(name string) object.Option {
	return object.HandleNotice(object.Tell[none](opening, name, object.Leads("unlocked", "open")), func(v *vault, _ context.Context, _ none) error { return v.fault(name) })
}

func (v *vault) fault(step string) (err error) {
	if len(v.faults[step]) > 0 {
		err, v.faults[step] = v.faults[step][0], v.faults[step][1:]
	}
	if errors.Is(err, errSlips) {
		v.State, err = "shut", nil
	}
	return err
}

func sent(attempts []subprotocol.Attempt) string {
	var names []string
	for _, a := range attempts {
		names = append(names, string(a.Operation))
		if a.Err != nil {
			names[len(names)-1] += "!"
		}
	}
	return strings.Join(names, " ")
}

func TestReach(t *testing.T) {
	stuck, key := errors.New("stuck"), subprotocol.Facts{"KEY": "ours", "note": "hello", "unasked": 1}
	for name, c := range map[string]struct {
		state, goal string
		facts       subprotocol.Facts
		faults      map[string][]error
		sent        string
		err         error
		says        string
	}{
		"a fact is asked for":        {goal: "Open", facts: key, sent: "challenge unlock pull"},
		"a fact that is held is not": {goal: "unlocked", facts: subprotocol.Facts{"key": "ours", "nonce": 7, "note": "hello"}, sent: "unlock"},
		"it is there already":        {state: "open", goal: "open"},
		"another way is taken":       {goal: "open", facts: key, faults: map[string][]error{"pull": {stuck}}, sent: "challenge unlock pull! lever"},
		"the only way is retried":    {goal: "open", facts: key, faults: map[string][]error{"unlock": {stuck, stuck}}, sent: "challenge unlock! unlock! unlock pull"},
		"a step leads elsewhere":     {goal: "open", facts: key, faults: map[string][]error{"pull": {errSlips}}, sent: "challenge unlock pull! unlock lever"},
		"every way fails": {
			state: "unlocked", goal: "open", faults: map[string][]error{"pull": {stuck, stuck, stuck}, "lever": {stuck, stuck, stuck}},
			sent: "pull! lever! pull! lever! pull! lever!", err: subprotocol.ErrNoWay, says: "vault is unlocked, and no way to open is left: lever failed: stuck",
		},
		"a denial is final":   {goal: "open", facts: key, faults: map[string][]error{"unlock": {object.ErrDenied}}, sent: "challenge unlock!", err: object.ErrDenied},
		"no step leads there": {goal: "welded", facts: key, err: subprotocol.ErrNoWay, says: "from shut to welded"},
		"no such state":       {goal: "ajar", err: subprotocol.ErrNoWay, says: "no state ajar; it has [shut unlocked open welded]"},
		"an unwritable fact":  {goal: "open", facts: subprotocol.Facts{"key": func() {}}, err: object.ErrBadArgument, says: "the fact key"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				net, v := objecttest.NewNetwork(t, 1), &vault{State: c.state, faults: c.faults}
				alpha := net.Start(object.Config{Name: "alpha"})
				is.Must(alpha.Add("vault", vaultKind, v))
				to := is.Must(net.Start(object.Config{Name: "beta", Connect: alpha.URLs()}).Find(t.Context(), "vault"))
				attempts, err := subprotocol.Reach(t.Context(), to, c.goal, c.facts)
				is.Equal(t, sent(attempts), c.sent)
				if c.err != nil {
					is.Failure(t, err, c.err, c.says)
					return
				}
				is.OK(t, err)
				is.Equal(t, is.Must(object.Get[string](t.Context(), to, "state")), strings.ToLower(c.goal))
				if strings.Contains(c.sent, "unlock") {
					is.Equal(t, v.got, secret{"ours", 7, "hello"})
				}
			})
		})
	}
}

type toll struct {
	Coin int `kqml:",required"`
}

// Random machines, some of whose steps need a fact, against distances found by relaxation.
func TestReachTakesAShortestWayOrSaysWhyNot(t *testing.T) {
	exe := is.Must(object.Start(object.Config{}))
	defer exe.Close()
	states := []string{"s0", "s1", "s2", "s3", "s4", "s5"}
	rapid.Check(t, func(r *rapid.T) {
		type edge struct {
			From, To uint8
			Tolled   bool
		}
		edges, facts := rapid.SliceOfN(rapid.Make[edge](), 0, 14).Draw(r, "edges"), subprotocol.Facts{}
		if rapid.Bool().Draw(r, "rich") {
			facts["coin"] = 1
		}
		maze := object.NewSubprotocol("maze", object.States("state", states...))
		options := []object.Option{object.Speaks(maze)}
		for i, e := range edges {
			if name, leads := fmt.Sprint("go", i), object.Leads(states[e.From%6], states[e.To%6]); e.Tolled {
				options = append(options, object.HandleFunc(object.Achieve[toll, int](maze, name, leads), func(context.Context, toll) (int, error) { return 0, nil }))
			} else {
				options = append(options, object.HandleFunc(object.Achieve[none, int](maze, name, leads), func(context.Context, none) (int, error) { return 0, nil }))
			}
		}
		distance := func(paying bool) int {
			d := slices.Insert(slices.Repeat([]int{99}, 5), 0, 0)
			for _, e := range slices.Repeat(edges, 6) {
				if paying || !e.Tolled {
					d[e.To%6] = min(d[e.To%6], d[e.From%6]+1)
				}
			}
			return d[5]
		}
		o := is.Must(exe.Add("maze", is.Must(object.NewKind("maze", options...)), &vault{}))
		defer o.Remove()
		attempts, err := subprotocol.Reach(t.Context(), o.Shadow(), "s5", facts)
		switch want := distance(len(facts) > 0); {
		case want < 99 && (err != nil || len(attempts) != want):
			r.Fatalf("%s, %v; want %d steps", sent(attempts), err, want)
		case want < 99:
		case attempts != nil, !errors.Is(err, map[bool]error{true: subprotocol.ErrNoWay, false: subprotocol.ErrMissingFact}[distance(true) == 99]),
			errors.Is(err, subprotocol.ErrMissingFact) && !strings.Contains(err.Error(), "needs coin"):
			r.Fatalf("%s, %v", sent(attempts), err)
		}
	})
}

func TestCommonGroundAndDescriptions(t *testing.T) {
	exe := is.Must(object.Start(object.Config{}))
	defer exe.Close()
	is.OK(t, demo.Host(exe))
	both := is.Must(object.NewKind("both", object.Extends(vaultKind), object.HandleFunc(demo.Add, func(context.Context, demo.AddArgs) (int64, error) { return 0, nil })))
	ctx, safe, counter := t.Context(), is.Must(exe.Add("safe", both, &vault{})).Shadow(), exe.Local("counter")
	is.Equal(t, is.Must(subprotocol.Common(ctx, safe, counter)), []string{"property-access", "counting"})
	is.Equal(t, is.Must(subprotocol.Common(ctx, counter, exe.Local("echo"))), []string{"property-access"})
	is.Failure(t, is.Err(subprotocol.Describe(ctx, counter, "opening")), object.ErrSorry, "does not speak opening")

	counting := is.Must(subprotocol.Describe(ctx, counter, "COUNTING"))
	is.Failure(t, is.Err(counting.Message("add", nil)), subprotocol.ErrMissingFact, "add needs n")
	is.Equal(t, is.Must(counter.Ask(ctx, is.Must(counting.Message("add", subprotocol.Facts{"n": 3})))).Content(), kqml.Int(3))
	get := is.Must(is.Must(subprotocol.DescribeAll(ctx, counter))[0].Message("get", subprotocol.Facts{"property": kqml.Symbol("value")}))
	is.Equal(t, is.Must(counter.Ask(ctx, get)).Content().String(), "(value 3)")
}
