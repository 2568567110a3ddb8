//go:build unix

package wrapper_test

import (
	"context"
	"fmt"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/wrapper"
)

// The program sort becomes an object.
func Example() {
	exe := is.Must(object.Start(object.Config{}))
	defer exe.Close()
	sorter := is.Must(wrapper.Host(exe, wrapper.Config{Name: "sorter", Command: []string{"sort", "-n"}})).Shadow()

	fmt.Print(is.Must(wrapper.Run(context.Background(), sorter, wrapper.Job{Input: "10\n9\n"})).Output)
	// Output:
	// 9
	// 10
}
