// Package tuplespace gives the parts of a program a place to share state without
// knowing of each other. A tuple is a KQML list, and a template is a [kqml.Pattern]:
//
//	jobs, err := tuplespace.Host(exe, "jobs", tuplespace.Limits{})
//
//	err = jobs.Put(Job{Kind: "weld", Part: 7}) // (job :kind "weld" :part 7)
//
//	tuple, err := jobs.Take(ctx, kqml.MustPattern(`(job &key :kind "weld")`))
//	err = kqml.Unmarshal(tuple, &job)
//
// [Space.Update] reads, decides and writes in one step, and [Space.Watch] follows
// changes. A space is also an object, which any agent can use: see docs/tuplespace.md.
package tuplespace
