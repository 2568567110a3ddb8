package retry_test

import (
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/base/retry"
	"github.com/bondkqml/bond/internal/testing/is"
)

func TestPausesDoubleUpToTheLongest(t *testing.T) {
	exact := retry.Backoff{First: time.Second, Longest: 5 * time.Second}
	jittered := retry.Backoff{First: time.Second, Longest: 5 * time.Second, Jitter: true}
	for range 2 {
		for _, want := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, 5 * time.Second, 5 * time.Second} {
			is.Equal(t, exact.Next(), want)
			pause := jittered.Next()
			is.Equal(t, pause >= want/2 && pause <= want, true)
		}
		exact.Reset()
		jittered.Reset()
	}
}
