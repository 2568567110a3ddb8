//go:build unix

package main

import "testing"

func TestMain(m *testing.M) {
	if !serveIfWorker() {
		m.Run()
	}
}

func Example() {
	main()
	// Output:
	// all three workers are sorting; killing beta
	// sort@beta is lost, so its task goes to another
	// the contract is done: 12 of 12 tasks
	// cats: [cat one]
	// rain: [on rain the]
	// tides: [the tide]
}
