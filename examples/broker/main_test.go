package main

import "testing"

func TestMain(m *testing.M) {
	if !serveIfChild() {
		m.Run()
	}
}

func Example() {
	main()
	// Output:
	// at first: printed by laser
	// without laser: printed by press
	// without the directory: printed by press
	// with a new directory: printed by inkjet
}
