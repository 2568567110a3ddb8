package main

import (
	"log/slog"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
	"github.com/bondkqml/bond/telemetry/otlp"
)

const anyPort = "tcp://127.0.0.1:0"

// hosted says which family each server hosts. Two servers that hosted the same one would share its objects.
var hosted = map[string]checkpoint.Kind{
	"shop":      checkpoint.Of[Order]{Kind: orderKind, Family: orders, Durable: true},
	"warehouse": checkpoint.Of[Stock]{Kind: stockKind, Family: stocks, Durable: true},
	"bank":      checkpoint.Of[Account]{Kind: accountKind, Family: accounts, Durable: true},
}

// serve starts one of the servers. The shop also has the central directory and the dispatcher of events.
// With OTEL_EXPORTER_OTLP_ENDPOINT set, each exports its spans there.
func serve(name, dir, shopURL string) *bond.Server {
	config := bond.Config{
		Config: object.Config{Name: name, Logger: quiet, Tracing: otlp.FromEnvironment},
		Store:  checkpoint.Config{Dir: dir, Kinds: []checkpoint.Kind{hosted[name]}},
	}
	if name == "shop" {
		config.Listen = []string{shopURL}
		config.Directory.Central = true
		config.Dispatcher = new(pubsub.Config)
	} else {
		config.Listen = []string{anyPort}
		config.Directory.URL = shopURL
	}
	return must(bond.Start(config))
}

// connect starts an executable that only makes calls.
func connect(shopURL string) *object.Executable {
	config := bond.Config{Config: object.Config{Logger: quiet}}
	config.Directory.URL = shopURL
	return must(bond.Start(config)).Executable
}

var quiet = slog.New(slog.DiscardHandler)
