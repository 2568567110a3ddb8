package dashboard_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/bondkqml/bond/cmd/bondmon/internal/dashboard"
	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

var (
	burn     = object.Achieve[struct{}, bool](object.NewSubprotocol("baking"), "burn")
	ovenKind = is.Must(object.NewKind("oven", object.HandleFunc(burn, func(context.Context, struct{}) (bool, error) {
		time.Sleep(300 * time.Millisecond)
		return false, errors.New("it is burnt")
	})))
)

// work causes 200 quick additions at alpha, and two slow failures and a made-up operation at beta.
func (s *site) work(t *testing.T) {
	is.Must(s.fleet.Settled(t.Context()))
	for range 200 {
		is.Must(demo.Add.Call(t.Context(), s.alpha.Local("counter"), demo.AddArgs{N: 1}))
	}
	for _, name := range []string{"left-oven", "right-oven"} {
		oven := is.Must(s.beta.Add(name, ovenKind, nil))
		is.Failure(t, is.Err(burn.Call(t.Context(), oven.Shadow(), struct{}{})), object.ErrFailed)
	}
	madeUp := kqml.NewMessage(kqml.Achieve, kqml.MustParse("(made-up)"))
	is.Failure(t, is.Err(s.beta.Local("left-oven").Ask(t.Context(), madeUp)), object.ErrUnknownOperation)
}

func TestMetricsCoverEachOperation(t *testing.T) {
	t.Parallel()
	s := newSite(t, dashboard.Config{})
	s.work(t)
	const add = `{executable="alpha",kind="counter",operation="add",subprotocol="counting"}`
	const burn = `{executable="beta",kind="oven",operation="burn",subprotocol="baking"`
	var text string
	is.Eventually(t, "both executables have been polled", func() bool {
		_, text = get(s.url + "/metrics")
		return strings.Contains(text, `kind="oven",operation="_OTHER"`) && strings.Contains(text, add+" 200\n")
	})
	is.Mentions(t, text,
		"bond_operation_messages_total"+add+" 200\n",
		"bond_operation_errors_total"+add+" 0\n",
		"bond_operation_errors_total"+burn+"} 2\n",
		"bond_operation_duration_seconds_bucket"+burn+`,le="0.262144"} 0`,
		"bond_operation_duration_seconds_bucket"+burn+`,le="+Inf"} 2`)
	is.Equal(t, strings.Contains(text, "left-oven") || strings.Contains(text, "made-up"), false)
	is.Equal(t, is.Must(promlint.New(strings.NewReader(text)).Lint()), nil)
}

func TestThePageFindsTheBusyTheSlowAndTheFailingOperation(t *testing.T) {
	t.Parallel()
	s := newSite(t, dashboard.Config{})
	p := openTab(t, s.url)
	p.sees("nav", "Operations")
	p.press("o")
	s.work(t) // This comes late, as a browser that is slow to start would miss the recent figures.
	p.sees("#operations tbody", "add counting", "burn baking", "_OTHER")
	const first = "#operations tbody tr:first-child"
	p.click("#operations [data-sort=count]", "")
	p.sees(first, "alpha", "counter", "add", "200")
	p.click("#operations [data-sort=errors]", "")
	p.sees(first, "beta", "oven", "burn")
	p.click("#operations [data-sort=errors]", "")
	p.misses(first, "burn")
	p.click("#operations [data-sort=median_ns]", "")
	p.sees(first, "burn", "/s")
	p.sees(first + " .pill.bad")

	p.fill("main input", "alpha add")
	p.misses("#operations tbody", "burn")
	p.sees("#operations tbody", "add")
	p.fill("main input", "oven")
	p.sees("#operations tbody", "burn")
	is.OK(t, s.beta.Close())
	p.sees("#operations", "None matches the filter")
}
