package main

func Example() {
	main()
	// Output:
	// started scout@beta
	// signed by [scout]
	// moved to ledger@beta
	// signed by [scout ann]
	// mallory may not use sign of ledger
}
