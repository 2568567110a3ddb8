package is

import (
	"flag"
	"os"
	"strconv"
)

// thorough is set for one of CI's runs. Without it, go test must stay quick.
func thorough() bool { return os.Getenv("BOND_THOROUGH") != "" }

// Scaled returns how much a test does: quick as a rule, and full with $BOND_THOROUGH.
func Scaled[N any](quick, full N) N {
	if thorough() {
		return full
	}
	return quick
}

// Patient is for the TestMain of a package whose parallel tests mostly wait. It lets n of them run
// at once, and not one for each core. The flag -parallel overrides it.
func Patient(n int) {
	if err := flag.Set("test.parallel", strconv.Itoa(n)); err != nil {
		panic(err)
	}
}
