package main

func Example() {
	main()
	// Output:
	// beta adds 2 to the counter at alpha: 42
	// a plain NATS client is told: (value 42)
	// one NATS server has stopped: 42
	// alpha has gone: 42
	// the counter is now at beta: 42
}
