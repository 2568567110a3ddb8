// Broker prints through whichever printer the broker chooses, while first that
// printer's process and then the central directory's are killed.
package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/object"
)

var (
	printing  = object.NewSubprotocol("printing")
	printPage = object.Achieve[struct{}, string](printing, "print")
)

type printer struct {
	PPM int `kqml:"ppm"`
}

func (*printer) print(ctx context.Context, _ struct{}) (string, error) {
	return "printed by " + object.Self(ctx).Name(), nil
}

// host runs the central directory, or a printer that joins it.
func host(name, hub string, ppm int) *bond.Server {
	config := bond.Config{Config: object.Config{Name: name + "-host", Listen: []string{hub}, Logger: quiet}}
	config.Directory.Central = name == "hub"
	if !config.Directory.Central {
		config.Listen, config.Directory.URL = []string{"tcp://127.0.0.1:0"}, hub
		config.Setup = func(s *bond.Server) error {
			_, err := s.Add(name, must(object.NewKind("printer", object.Handle(printPage, (*printer).print))), &printer{ppm})
			return err
		}
	}
	return must(bond.Start(config))
}

func main() {
	if serveIfChild() {
		return
	}
	hub := spawn("hub", "tcp://127.0.0.1:0", 0)
	inkjet := spawn("inkjet", hub.url, 5)
	laser := spawn("laser", hub.url, 30)
	press := spawn("press", hub.url, 90)
	defer inkjet.kill()
	defer press.kill()

	ctx := context.Background()
	client := must(bond.Start(bond.Config{Config: object.Config{Logger: quiet}, Directory: directory.Config{URL: hub.url}}))
	defer client.Close()
	fast := must(client.Find(ctx, "", directory.Speaks(printing), directory.Where("ppm", ">=", 20), directory.By(directory.First)))
	printOnce := func() (string, error) { return printPage.Call(ctx, fast, struct{}{}) }
	fmt.Println("at first:", must(printOnce()))

	laser.kill()
	fmt.Println("without laser:", retry(printOnce))

	hub.kill()
	fmt.Println("without the directory:", must(printOnce()))

	defer spawn("hub", hub.url, 0).kill()
	slow := retry(func() (*object.Shadow, error) { return client.Find(ctx, "", directory.Where("ppm", "<", 10)) })
	fmt.Println("with a new directory:", must(printPage.Call(ctx, slow, struct{}{})))
}

// retry is the caller's choice to make: a question whose link broke may have
// been handled, and a new directory takes a moment to fill.
func retry[T any](f func() (T, error)) T {
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		if v, err := f(); err == nil || time.Now().After(deadline) {
			return must(v, err)
		}
	}
}

var quiet = slog.New(slog.DiscardHandler)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
