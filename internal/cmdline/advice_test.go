package cmdline_test

import (
	"errors"
	"testing"

	"github.com/bondkqml/bond/internal/cmdline"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
)

func TestAdviceIsGivenOnce(t *testing.T) {
	for want, err := range map[string]error{
		"full [busy]; try again in a while": object.ErrBusy.Errorf("full"),
		"full [busy]; go elsewhere":         cmdline.Advise(object.ErrBusy.Errorf("full"), "go elsewhere"),
		"no cluster: give --nats":           errors.New("no cluster: give --nats"),
		"connection refused [failed]":       object.ErrFailed.Errorf("connection refused"),
		"the offer is over [expired]":       object.Code("expired").Errorf("the offer is over"),
		"only 8 left [sold-out]":            object.Code("sold-out").Errorf("only 8 left"),
		`two\nlines`:                        errors.New("two\nlines"),
	} {
		is.Equal(t, cmdline.Explain(err), want)
	}
}
