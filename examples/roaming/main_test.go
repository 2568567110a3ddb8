package main

func Example() {
	main()
	// Output:
	// at parma: order 1 order 3
	// at milan: order 4 order 5
	// at pisa: order 7 order 8
}
