package control_test

import (
	"context"
	"fmt"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/control"
)

// An agent works by itself between start and stop, and answers messages all the while.
func ExampleRuns() {
	type crawler struct {
		control.Agent
		Pages int `kqml:"pages"`
	}
	crawl := func(c *crawler, _ context.Context, loop *control.Loop) (err error) {
		for err == nil {
			if err = loop.Do(func(context.Context) error { c.Pages++; return nil }); err == nil {
				err = loop.Sleep(time.Hour)
			}
		}
		return err
	}

	ctx := context.Background()
	exe := is.Must(object.Start(object.Config{}))
	defer exe.Close()
	kind := is.Must(object.NewKind("crawler", control.Runs(crawl, control.Restart{})))
	agent := is.Must(exe.Add("crawler", kind, &crawler{})).Shadow()

	pages := is.Must(object.Watch[int](ctx, agent, "pages"))
	fmt.Println("pages:", is.Must(pages.Next(ctx)))
	fmt.Println(is.Must(control.Start.Call(ctx, agent, struct{}{})).State)
	fmt.Println("pages:", is.Must(pages.Next(ctx)))
	fmt.Println(is.Must(control.Stop.Call(ctx, agent, struct{}{})).State)
	// Output:
	// pages: 0
	// running
	// pages: 1
	// stopped
}
