package transport_test

import (
	"strings"
	"testing"

	"github.com/bondkqml/bond/internal/core/transport"
)

func TestAFaultyAddressKeepsItsSecret(t *testing.T) {
	for _, text := range []string{
		"tcp://ann:hunter2@host:1", "tcp://ann:hunter2@[host:1", "tcp://ann:a/hunter2@host:1", "ann:hunter2@host:1",
		"ws://host/?token=hunter2", "udp://host:1?password=hunter2", "nats://host/%zz?token=hunter2",
	} {
		if _, err := transport.Parse(text); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gives the error %v", text, err)
		}
	}
}
