package main

import (
	"testing"

	"github.com/bondkqml/bond/internal/testing/cmdtest"
)

func TestEachHelpHasAnExample(t *testing.T) { cmdtest.Examples(t, newApp) }

func TestCommandsAreAsRecorded(t *testing.T) { cmdtest.Record(t, newApp()) }
