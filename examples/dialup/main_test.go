package main

func Example() {
	main()
	// Output:
	// in common: [property-access]
	// modem:
	//   a fact is missing on the way from on-hook to connected: login needs password
	// modem:
	//   dial: carrier ()
	//   login: logged-in ()
	//   negotiate: connected (:address "192.0.2.7")
	// exchange:
	//   set-up: set-up (:call-reference 1)
	//   bundle failed: the second channel is in use
	//   one-channel: connected (:address "198.51.100.9")
}
