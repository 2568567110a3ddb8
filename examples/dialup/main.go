// Dialup gets one client connected through two providers whose messages differ, and
// which it knows only from how they describe themselves.
//
// With -serve URL it only hosts the providers, for bondexec and bondmon to explore.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol"
)

var serve = flag.String("serve", "", "host the providers at `URL` until interrupted")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	flag.Parse()
	if *serve != "" {
		providers := hostProviders(*serve)
		defer providers.Close()
		fmt.Fprintln(os.Stderr, "listening on", providers.URLs()[0])
		<-ctx.Done()
		return
	}
	providers := hostProviders("tcp://127.0.0.1:0")
	defer providers.Close()
	client := must(object.Start(object.Config{Connect: providers.URLs()}))
	defer client.Close()

	modem := must(client.Find(ctx, "modem"))
	exchange := must(client.Find(ctx, "exchange"))
	fmt.Println("in common:", must(subprotocol.Common(ctx, modem, exchange)))

	facts := subprotocol.Facts{"number": "555-0100", "user": "ann", "spid": "55501990101"}
	connect(ctx, modem, facts)
	facts["password"] = "sesame"
	connect(ctx, modem, facts)
	connect(ctx, exchange, facts)
}

func connect(ctx context.Context, provider *object.Shadow, facts subprotocol.Facts) {
	fmt.Printf("%s:\n", provider.Name())
	attempts, err := subprotocol.Reach(ctx, provider, "connected", facts)
	for _, a := range attempts {
		if a.Err != nil {
			fmt.Printf("  %s failed: %v\n", a.Operation, a.Err)
		} else {
			fmt.Printf("  %s: %s %s\n", a.Operation, a.To, a.Result)
		}
	}
	if err != nil {
		fmt.Printf("  %v\n", err)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
