package script_test

import (
	"testing"

	"github.com/bondkqml/bond/internal/events/script"
)

func TestWhichHooksMayClone(t *testing.T) {
	const helper = "def go(a): a.clone('x')\n"
	for source, want := range map[string]bool{
		"def on_subscriber(a, s): s.deliver()":                                  false,
		helper + "def on_server(a, s): go(a)\ndef on_subscriber(a, s): pass":    false,
		"def on_subscriber(a, s):\n  while True: a.clone('x')":                  true,
		"def on_subscriber(a, s): getattr(a, 'cl' + 'one')('x')":                true,
		helper + "def via(a): go(a)\ndef on_subscriber(a, s): via(a)":           true,
		helper + "on_subscriber = lambda a, s: go(a)":                           true,
		helper + "def f(x = l.append(go)): pass\ndef on_subscriber(a, s): pass": true,
	} {
		if got := script.MayClone(source, script.OnSubscriber); got != want {
			t.Errorf("got %v for\n%s", got, source)
		}
	}
}
