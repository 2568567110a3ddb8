package kqml_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/bondkqml/bond/kqml"
)

func Example() {
	type Quote struct {
		Symbol   string
		BidPrice float64
	}
	content, _ := kqml.Marshal(Quote{"ACME", 12.5})
	m := kqml.NewMessage(kqml.Tell, content).With(kqml.Receiver, kqml.Word("trader"))
	fmt.Println(m)

	var q Quote
	err := kqml.Unmarshal(m.Content(), &q)
	fmt.Println(q, err)
	// Output:
	// (tell :content (:symbol "ACME" :bid-price 12.5) :receiver trader)
	// {ACME 12.5} <nil>
}

func ExampleReader() {
	r := kqml.NewReader(strings.NewReader("(tell :content)\n( ping )"))
	for {
		switch m, err := r.Read(); {
		case errors.Is(err, io.EOF):
			return
		case err != nil:
			fmt.Println("skipped:", err)
		default:
			fmt.Println("read:", m)
		}
	}
	// Output:
	// skipped: 1:7: :content has no value
	// read: (ping)
}

func ExampleWriter() {
	w := kqml.NewWriter(os.Stdout)
	w.Pretty = true
	_ = w.Write(kqml.MustParseMessage(`(request :receiver planner :content (plan :goal (deliver parcel-17 :to "Room 4") :steps ((go hall) (go room-4)) :by 1200))`))
	// Output:
	// (request
	//   :receiver planner
	//   :content (plan
	//     :goal (deliver parcel-17 :to "Room 4")
	//     :steps ((go hall) (go room-4))
	//     :by 1200))
}
