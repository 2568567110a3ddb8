package dashboard_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/bondkqml/bond/internal/testing/chromium"
	"github.com/bondkqml/bond/internal/testing/is"
)

// A tab is a page in a headless Chromium.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, url string) *tab {
	t.Helper()
	return &tab{t, chromium.Open(t, url)}
}

func (p *tab) run(actions ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, time.Minute)
	defer cancel()
	is.OK(p.t, chromedp.Do(ctx, actions...))
}

func evaluate[T any](p *tab, script string) T {
	p.t.Helper()
	result, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](script))
	is.OK(p.t, err)
	return result
}

func quoted(text string) string { return string(is.Must(json.Marshal(text))) }

// text returns that of all the elements which match.
func (p *tab) text(selector string) string {
	p.t.Helper()
	return evaluate[string](p, fmt.Sprintf(`[...document.querySelectorAll(%s)].map(e => e.textContent || '.').join('\n')`, quoted(selector)))
}

func (p *tab) await(selector, what string, holds func(text string) bool) {
	p.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(p.text(selector)); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("%s never %s; it holds %.500q, and the page %.4000q", selector, what, p.text(selector), p.text("main"))
		}
	}
}

// sees waits until the matching elements exist and hold all the parts.
func (p *tab) sees(selector string, parts ...string) {
	p.t.Helper()
	for _, part := range append(parts, "") {
		p.await(selector, "showed "+part, func(text string) bool { return text != "" && strings.Contains(text, part) })
	}
}

func (p *tab) misses(selector, part string) {
	p.t.Helper()
	p.await(selector, "lost "+part, func(text string) bool { return text == "" || !strings.Contains(text, part) })
}

// click presses the mouse on the first matching element that holds the text.
func (p *tab) click(selector, text string) {
	p.t.Helper()
	p.sees(selector, text)
	at := evaluate[[2]float64](p, fmt.Sprintf(`{
		const e = [...document.querySelectorAll(%s)].find(e => e.textContent.includes(%s));
		e.scrollIntoView({block: 'nearest'});
		const box = e.getBoundingClientRect();
		[box.x + box.width / 2, box.y + box.height / 2];
	}`, quoted(selector), quoted(text)))
	p.run(chromedp.MouseClickXY(at[0], at[1]))
}

func (p *tab) press(keys string) { p.t.Helper(); p.run(chromedp.KeyEvent(keys)) }

// fill types over what a field holds.
func (p *tab) fill(selector, keys string) {
	p.t.Helper()
	p.sees(selector)
	evaluate[chromedp.Void](p, fmt.Sprintf(`{ const e = document.querySelector(%s); e.focus(); e.select(); }`, quoted(selector)))
	p.press(keys)
}

func (p *tab) visit(path string) {
	p.t.Helper()
	evaluate[chromedp.Void](p, `document.activeElement.blur(); location.hash = `+quoted("#/"+path))
	p.sees("main." + strings.Split(path, "/")[0])
}
