// Package scheduling has a set of tasks done by whichever objects can do them.
//
// A task is a message, and requirements for its receiver. $NAME in it stands for the
// answer to another task, and $NAME.KEY for a part of that:
//
//	ref, err := scheduling.Submit.Call(ctx, scheduler, scheduling.Contract{Name: "report", Tasks: []scheduling.Task{
//		{Name: "sort", Needs: []kqml.Value{directory.Where("program", "=", "sort")}, Do: kqml.MustParse(`(run :input "b\na")`)},
//		{Name: "save", Provider: "db", Do: kqml.MustParse(`(insert (report :text $sort.output))`)},
//	}})
//	for progress, err := range scheduling.Follow(ctx, scheduler, ref) { ... }
//
// Any object or agent can be a provider. One that handles [Bid] says what it would
// charge, and may decline.
//
// A task whose provider is lost goes to another, and after a restart the scheduler sends
// again what had not been answered. So a task may run twice, even at the same time.
package scheduling
