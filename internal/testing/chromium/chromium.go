// Package chromium opens pages in a real browser, for tests.
package chromium

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/bondkqml/bond/internal/testing/is"
)

// Open returns the context of a headless tab, which lasts as long as the test. Any script
// error fails the test.
func Open(t testing.TB, url string) context.Context {
	t.Helper()
	var path string
	for _, name := range []string{"google-chrome", "chromium-browser", "chromium"} {
		if found, err := exec.LookPath(name); err == nil {
			path = found
		}
	}
	if path == "" {
		is.Missing(t, "Chromium")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.WindowSize(1400, 1000),
		chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.WSURLReadTimeout(time.Minute))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, stop := context.WithTimeout(context.Background(), 5*time.Minute)
	ctx, quit := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	console := chromedp.Console(ctx)
	faults := make(chan []string)
	go func() {
		var seen []string
		for m, err := range console {
			if err != nil {
				break
			}
			if m.Type == chromedp.ConsoleException || m.Type == chromedp.ConsoleError {
				seen = append(seen, fmt.Sprint(m))
			}
		}
		faults <- seen
	}()
	t.Cleanup(func() {
		closeTab()
		quit()
		stop()
		is.Equal(t, <-faults, nil)
	})
	is.OK(t, chromedp.Do(ctx, chromedp.Navigate(url)))
	return ctx
}
