package directory_test

import (
	"context"
	"fmt"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
)

// A desk finds a printer that is fast enough, in an executable that it has never heard of.
func Example() {
	ctx := context.Background()
	hub := is.Must(object.Start(object.Config{Name: "hub", Listen: []string{"tcp://127.0.0.1:0"}}))
	defer hub.Close()
	is.Must(directory.Host(hub, directory.Config{Central: true}))
	member := directory.Config{URL: hub.URLs()[0]}

	type machine struct {
		PPM int `kqml:"ppm"`
	}
	basement := is.Must(object.Start(object.Config{Name: "basement", Listen: []string{"tcp://127.0.0.1:0"}}))
	defer basement.Close()
	kind := is.Must(object.NewKind("printer"))
	is.Must(basement.Add("inkjet", kind, &machine{PPM: 8}))
	is.Must(basement.Add("laser", kind, &machine{PPM: 30}))
	_ = is.Must(directory.Host(basement, member)).Sync(ctx)

	desk := is.Must(object.Start(object.Config{Name: "desk"}))
	defer desk.Close()
	is.Must(directory.Host(desk, member))
	fmt.Println(object.Get[int](ctx, is.Must(desk.Find(ctx, "inkjet")), "ppm"))
	fmt.Println(object.Get[int](ctx, is.Must(desk.Find(ctx, "", directory.Where("ppm", ">=", 20))), "ppm"))
	// Output:
	// 8 <nil>
	// 30 <nil>
}
