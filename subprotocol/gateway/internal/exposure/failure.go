package exposure

import (
	"errors"
	"strings"

	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/object"
)

// A Failure is an error as a gateway tells it.
type Failure struct {
	Code   object.Code
	Detail string
	Field  string // This is empty unless an argument is at fault.
}

// FailureOf hides any secret in the error's text.
func FailureOf(err error) Failure {
	f := Failure{Code: object.ErrFailed, Detail: strings.ToValidUTF8(observe.RedactText(err.Error()), "\uFFFD")}
	if coded, ok := errors.AsType[*object.Error](err); ok {
		f.Code = coded.Code
	} else if code, ok := errors.AsType[object.Code](err); ok {
		f.Code = code
	}
	if bad, ok := errors.AsType[*BadArgument](err); ok {
		f.Field = bad.Field
	}
	return f
}
