//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/testing/bank"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/security"
)

// These identities have keys, as the servers do. Plain agents have none, and are anonymous.
const (
	clientIdentity   = "client"
	strangerIdentity = "stranger" // No rule allows it anything.
)

// A keyring is a directory with an authority and every identity's key. It is empty where trust is off.
type keyring string

// createKeyring makes one whose authority is to be served at url.
func createKeyring(dir, url string) keyring {
	k := keyring(dir)
	authority := must(security.CreateAuthority(k.authorityDir(), url))
	for _, name := range append([]string{clientIdentity, strangerIdentity}, serverNames...) {
		key := must(authority.Issue(name, *soakTime+time.Hour))
		check(key.Save(k.file(name)))
	}
	return k
}

func (k keyring) authorityDir() string { return filepath.Join(string(k), "authority") }

func (k keyring) file(identity string) string { return filepath.Join(string(k), identity+".key") }

// guard returns that of a client, or nil where trust is off.
func (k keyring) guard(identity string) object.Guard {
	if k == "" {
		return nil
	}
	return must(security.New(security.Config{Key: must(security.LoadKey(k.file(identity)))}))
}

// serverTrust returns the settings of a server, or nil where trust is off. The first server has
// the authority.
func (k keyring) serverTrust(name string) *security.Config {
	if k == "" {
		return nil
	}
	config := &security.Config{Key: must(security.LoadKey(k.file(name))), Relays: serverNames, Names: map[string][]string{}}
	if name == serverNames[0] {
		config.Authority = must(security.OpenAuthority(k.authorityDir()))
	}
	allow := func(identity string, objects ...string) {
		for _, o := range objects {
			config.Allow = append(config.Allow, security.Rule{Identity: identity, Object: o})
		}
	}
	allow(clientIdentity, "echo", "sleeper", "gauge*", "dispatcher", bank.Family+"/*")
	allow(security.Anonymous, "echo*")
	for _, server := range serverNames {
		config.Names[server] = []string{server + "-*", "counter", "echo", "sleeper", bank.Family + "/*"}
		allow(server, "*")
		allow(clientIdentity, server+"-*")
		allow(security.Anonymous, server+"-ledger-*")
	}
	return config
}

// A stranger has a good key and no rights. It keeps asking, to see whether a fault ever lets it in.
type stranger struct{ denied, served int }

func (st *stranger) run(ctx context.Context, s *site) {
	exe := must(object.Start(object.Config{Network: &s.network, Guard: s.keys.guard(strangerIdentity)}))
	defer exe.Close()
	var targets []*object.Shadow
	for _, through := range s.places {
		c := must(inside.Maintain(exe, through.url, nil))
		for _, home := range s.places {
			targets = append(targets, c.Shadow(journalName(home.name, 0)))
		}
	}
	for i := 0; pause(ctx, 100*time.Millisecond); i++ {
		attempt, cancel := context.WithTimeout(ctx, time.Second)
		// No recorded call has this entry, so it would spoil the journal's history too.
		_, err := appendEntry.Call(attempt, targets[i%len(targets)], appendArgs{Entry: -1})
		cancel()
		if err == nil {
			st.served++
		} else if errors.Is(err, object.ErrDenied) {
			st.denied++
		}
	}
}

func (st *stranger) report() {
	printRow("What no rule allows is denied", fmt.Sprintf("%s calls denied; %d served", grouped(st.denied), st.served),
		verdict(st.denied > 0 && st.served == 0))
}
