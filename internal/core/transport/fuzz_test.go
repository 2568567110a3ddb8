package transport_test

import (
	"testing"

	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/internal/testing/is"
)

// Executables hand addresses on as text, so each must read back as itself. Nothing is dialled.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{":0", "tcp://[::1]:6200", "wss://ann@alpha:1/a/b/", "nats://u:p%2C@alpha:1,nats://beta/gamma?namespace=n"} {
		f.Add(seed)
	}
	for _, finding := range []string{"tcp://w::1X:6200", "ws://a%2Fb@[fe80::1%25eth0]:1/%3F%25//", "nats://[fe80::1%25eth0]"} {
		f.Add(finding)
	}
	f.Fuzz(func(t *testing.T, text string) {
		a, err := transport.Parse(text)
		if err != nil {
			return
		}
		again, err := transport.Parse(a.WithSecret())
		is.OK(t, err)
		is.Equal(t, again, a)
		public, err := transport.Parse(a.String())
		is.OK(t, err)
		is.Equal(t, public.WithSecret(), a.String())
	})
}
