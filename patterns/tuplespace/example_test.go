package tuplespace_test

import (
	"context"
	"fmt"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/tuplespace"
)

// A welder takes its own kind of job, and leaves the others.
func Example() {
	exe := is.Must(object.Start(object.Config{}))
	defer exe.Close()
	jobs := is.Must(tuplespace.Host(exe, "jobs", tuplespace.Limits{}))

	type Job struct {
		Kind string
		Part int
	}
	_ = jobs.Put(Job{Kind: "paint", Part: 6})
	_ = jobs.Put(Job{Kind: "weld", Part: 7})

	fmt.Println(jobs.Take(context.Background(), kqml.MustPattern(`(job &key :kind "weld")`)))
	fmt.Println(jobs.All(kqml.MustPattern("(job . *)")))
	// Output:
	// (job :kind "weld" :part 7) <nil>
	// [(job :kind "paint" :part 6)]
}
