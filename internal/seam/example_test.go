package seam_test

import (
	"fmt"

	"github.com/bondkqml/bond/internal/seam"
)

type greeting = seam.Field[string] //nolint:unused // seam.Of reaches it

type Config struct {
	Name     string
	greeting //nolint:unused // seam.Of reaches it
}

func ExampleOf() {
	config := Config{Name: "ann"}
	*seam.Of(&config) = "hello"
	fmt.Println(*seam.Of(&config), config.Name)
	// Output: hello ann
}
