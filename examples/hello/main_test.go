package main

func Example() {
	main()
	// Output:
	// add: 42
	// value: 42
}
