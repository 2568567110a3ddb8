package main

import (
	"os/exec"
	"testing"

	"github.com/bondkqml/bond/internal/testing/is"
)

func TestEachCallsTheOther(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil {
		is.Missing(t, "python3")
	}
	is.Equal(t, is.Printed(t, main), `Go: SHOUTER asks me to count "OLÁ"
Python: (shouted :text "OLÁ" :letters 3)
Go: SHOUTER asks me to count "OLÁ"
Python: (shouted :text "OLÁ" :letters 6)
`)
}
