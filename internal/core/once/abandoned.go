package once

import (
	"github.com/bondkqml/bond/internal/core/failure"
	"github.com/bondkqml/bond/kqml"
)

// AbandonedParam has the value t in the answer to a repeat whose first message was given up
// before it was answered. Nobody is working on that any more.
const AbandonedParam = ":abandoned"

// AbandonedAnswer is remembered for a kept request that has ended without an answer.
var AbandonedAnswer = failure.Undecided.Errorf("a message with this key was begun, and was given up before it was answered").
	Message().With(AbandonedParam, kqml.Word("t")).String()
