// Package is holds the assertions that Bond's tests share.
package is

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

// Must returns v, and panics if there is an error.
func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Err drops a result and keeps its error.
func Err[T any](_ T, err error) error { return err }

// OK ends the test if there is an error.
func OK(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal ends the test unless the two are deeply equal.
func Equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// Mentions ends the test unless text holds each of the parts.
func Mentions(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q does not mention %q", text, part)
		}
	}
}

// Failure ends the test unless err matches want, which may be nil for any error,
// and mentions each of the parts.
func Failure(t testing.TB, err, want error, parts ...string) {
	t.Helper()
	if err == nil || want != nil && !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
	Mentions(t, err.Error(), parts...)
}

// Eventually waits up to a minute for something that another process does, or
// that a fake clock must advance for.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Missing skips a test that lacks something which Go alone does not provide.
// CI provides it all and sets BOND_NO_SKIP, which makes that a failure.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("BOND_NO_SKIP") != "" {
		t.Fatal("this test needs " + what)
	}
	t.Skip("this test needs " + what)
}

// Printed returns what f writes to standard output.
func Printed(t testing.TB, f func()) string {
	t.Helper()
	file := Must(os.Create(filepath.Join(t.TempDir(), "stdout")))
	was := os.Stdout
	defer file.Close()
	defer func() { os.Stdout = was }()
	os.Stdout = file
	f()
	return string(Must(os.ReadFile(file.Name())))
}
