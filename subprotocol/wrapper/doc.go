// Package wrapper makes an object of an existing command-line program.
//
//	_, err := wrapper.Host(exe, wrapper.Config{Name: "sorter", Command: []string{"sort", "-n"}})
//
//	sorted, err := wrapper.Run(ctx, sorter, wrapper.Job{Input: "3\n1\n2\n"})
//
// [Run] is the whole of a short run. For a longer one, [Start] gives an ID with which to
// [Write], [Read], [Signal] and [Wait].
//
// No shell takes part, and the operator decides how many arguments a caller may add. Each
// run has a process group of its own, which ends with the program, the object or the
// executable.
package wrapper
