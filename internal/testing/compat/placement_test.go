package compat_test

import (
	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/sample/demo"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

// placing has a central directory place and list the demo's accounts.
func placing(s *stage) {
	hub := s.server("hub", bond.Config{Directory: directory.Config{Central: true, Dir: s.TempDir()}})
	accounts := checkpoint.Config{Dir: s.TempDir(), Kinds: []checkpoint.Kind{demo.StoredAccount}}
	s.server("alpha", bond.Config{Directory: directory.Config{URL: hub.URLs()[0]}, Store: accounts})
	link := s.client(hub)
	s.say(link.Shadow("account/ann"), "banking",
		"achieve (deposit :amount 5)", `achieve? (transfer :to "bob" :amount 6)`, `achieve (deposit-later :amount 1 :after "1h")`)
	s.say(link.Shadow("account/ann"), "banking", `achieve (transfer :to "cy" :amount 1)`)
	s.say(link.Shadow("account/ann"), "durable", "ask-one (pending)", `achieve (drop-posts :receiver "account/bob")`)
	s.say(link.Shadow(directory.Name), "directory", "ask-one (list :kind account)", `ask-one? (find :name "account/bob" :existing t)`)
}
