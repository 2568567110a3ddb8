package main

import (
	"context"
	"os"
	"time"

	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/security"
)

func serveSecure() string {
	authority := must(security.CreateAuthority(os.Getenv(scratchVariable), "tls://127.0.0.1:0"))
	trust := must(security.New(security.Config{Authority: authority, Allow: []security.Rule{{Identity: "ann", Object: "echo"}}}))
	exe := startBond(object.Config{Listen: []string{"tls://127.0.0.1:0"}, Guard: trust})
	check(authority.Host(exe))
	check(authority.SetURL(exe.URLs()[0]))
	must(exe.Add("echo", echoKind, &echoer{}))
	return exe.URLs()[0]
}

// securely measures a link with TLS, two proven identities and an access list,
// against a plain one.
func securely(measure load) func(string) float64 {
	return func(system string) float64 {
		if system == "plain" {
			return remotely(measure)("bond")
		}
		dir, remove := scratch()
		defer remove()
		address, stop := startServer("secure")
		defer stop()
		key := must(must(security.OpenAuthority(dir)).Issue("ann", time.Hour))
		exe := startBond(object.Config{Connect: []string{address}, Guard: must(security.New(security.Config{Key: key}))})
		return warmed[client](measure, bondClient{must(exe.Find(context.Background(), "echo"))})
	}
}
