package main

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"go.uber.org/goleak"

	"github.com/bondkqml/bond/internal/testing/chromium"
	"github.com/bondkqml/bond/internal/testing/is"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func usual() options {
	return options{vehicles: 10, speed: 12, seed: 1, voting: true, listen: "127.0.0.1:0"}
}

func TestTraceOverLossyTCP(t *testing.T) {
	t.Parallel()
	const lock, release = `{"op":"lock","vehicle":"v1","id":"h`, `{"op":"release","vehicle":"v`
	trace := ""
	isWhole := func() bool { return strings.Contains(trace, lock) && strings.Contains(trace, release) }
	// The vehicles drive by the real clock, so on a busy machine a short run may see no whole turn.
	for seconds := 2.0; seconds <= 32 && !isWhole(); seconds *= 2 {
		trace = refereedTrace(t, seconds)
	}
	is.Mentions(t, trace, lock, `","polygon":[[`, release)
}

// refereedTrace runs the warehouse while a fifth of its messages are lost, and checks its trace.
func refereedTrace(t *testing.T, seconds float64) string {
	o := usual()
	o.seconds = seconds
	o.loss = 0.2
	o.trace = filepath.Join(t.TempDir(), "trace")
	out := new(strings.Builder)
	is.OK(t, run(t.Context(), o, out))
	is.Equal(t, regexp.MustCompile(`^\d+ transports done\n`).MatchString(out.String()), true)

	r := newReferee()
	text := is.Must(os.ReadFile(o.trace))
	for line := range bytes.Lines(text) {
		r.read(line)
	}
	is.Equal(t, r.faults, nil)
	return string(text)
}

func TestSieveLosesWholeLines(t *testing.T) {
	s := sieve{loss: 0.2, random: rand.New(rand.NewPCG(1, 1))}
	var kept []byte
	for text := []byte("(first)\n" + strings.Repeat("(a message)\n", 10_000)); len(text) > 0; text = text[min(17, len(text)):] {
		kept = s.pass(kept, text[:min(17, len(text))])
	}
	lines := bytes.Count(kept, []byte("\n")) - 1
	is.Equal(t, string(kept), "(first)\n"+strings.Repeat("(a message)\n", lines))
	is.Equal(t, math.Round(float64(lines)/250), 32)
}

func TestMistakes(t *testing.T) {
	for want, change := range map[string]func(*options){
		"-vehicles must": func(o *options) { o.vehicles = 0 },
		"-loss must":     func(o *options) { o.loss = 10 },
		"-seconds must":  func(o *options) { o.seconds = math.NaN() },
		"-speed must":    func(o *options) { o.speed = 0 },
	} {
		o := usual()
		change(&o)
		is.Failure(t, o.check(nil), nil, want)
	}
	o := usual()
	o.trace = filepath.Join(t.TempDir(), "no", "trace")
	is.Failure(t, run(t.Context(), o, io.Discard), os.ErrNotExist, o.trace)
	if _, err := os.Stat("/dev/full"); err == nil {
		o.trace = "/dev/full"
		is.Failure(t, run(t.Context(), o, io.Discard), nil, "no space")
	}
}

func TestPage(t *testing.T) {
	t.Parallel()
	ctx, stop := context.WithCancel(t.Context())
	printed, out := io.Pipe()
	ended := make(chan error, 1)
	go func() { ended <- run(ctx, usual(), out) }()
	line := strings.Fields(is.Must(bufio.NewReader(printed).ReadString('\n')))
	is.OK(t, printed.Close())
	defer stop()

	page := chromium.Open(t, line[len(line)-1])
	sees := func(condition string) {
		t.Helper()
		is.Eventually(t, condition, func() bool { return is.Must(chromedp.Run(page, chromedp.Evaluate[bool]("Boolean("+condition+")"))) })
	}
	sees(`document.querySelectorAll('#vehicles polygon').length == 10 && state.textContent == '10 of 10 vehicles on the floor'`)
	for _, drawn := range []string{"#roads", "#locked polygon", "#requested polygon", "#zones circle", "#ballots .allow", "#ballots .deny"} {
		sees(`document.querySelector('` + drawn + `')?.getBoundingClientRect().width > 0`)
	}
	for _, task := range []string{".fetching", ".carrying"} {
		sees(`vehicles.querySelector('` + task + `') && goals.querySelector('` + task + `')?.getBoundingClientRect().width > 0`)
	}
	sees(`bearings.children.length == vehicles.querySelectorAll('.fetching, .carrying').length && vehicles.querySelector('.cruising')`)
	sees(`new Set([...vehicles.children].map(v => getComputedStyle(v).fill)).size == 3`)
	sees(`!document.querySelector('[name=zones]').click() && getComputedStyle(zones).display == 'none'`)
	stop()
	is.OK(t, <-ended)
	sees(`state.textContent.includes('has closed')`)
}
