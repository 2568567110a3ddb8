package main

func Example() {
	main()
	// Output:
	// cat bids 401 after 4 rounds, reached by north > east > south
	// dan bids 445 after 4 rounds, reached by north > east > south > west
	// dan wins at 445
	// cat owes 0 to ""
	// dan owes 445 to "gallery-7741"
}
