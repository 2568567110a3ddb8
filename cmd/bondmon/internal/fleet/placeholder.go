package fleet

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// This file keeps a user from storing a redacted value in place of the real one.

// ErrPlaceholder refuses to send back what redaction put in the place of a secret.
var ErrPlaceholder = errors.New(`nothing was sent: this holds a placeholder such as "hidden", which would take the place of the real value; write the real value there`)

// checkValue takes a stray "hidden" for a placeholder only if the property is redacted.
// For any other property it is an ordinary word.
func (f *Fleet) checkValue(ctx context.Context, executable, name, property string, value kqml.Value) error {
	if observe.HasPlaceholder(value) {
		return ErrPlaceholder
	}
	if !observe.MayHavePlaceholder(value) {
		return nil
	}
	found, err := f.Inspect(ctx, executable, name)
	if err != nil {
		return err
	}
	if found.Busy {
		return fmt.Errorf(`nothing was sent: %s is too busy to tell whether "hidden" stands for a secret in %s`, name, property)
	}
	for _, p := range found.Properties {
		if p.Redacted && strings.EqualFold(string(p.Name), property) {
			return ErrPlaceholder
		}
	}
	return nil
}

// checkMessage refuses a placeholder anywhere in m. If m sets a property of one of the executable's
// own objects, it also checks the value as Set would.
func (f *Fleet) checkMessage(ctx context.Context, executable string, m kqml.Message) error {
	if observe.HasPlaceholder(m.Value()) {
		return ErrPlaceholder
	}
	content := m.Content()
	name, host, _ := strings.Cut(m.Get(kqml.Receiver).Text(), "@")
	setsProperty := content.At(0).Is("set") && content.Len() == 3
	isHere := host == "" || strings.EqualFold(host, executable)
	if !setsProperty || name == "" || !isHere {
		return nil
	}
	err := f.checkValue(ctx, executable, name, content.At(1).Text(), content.At(2))
	if errors.Is(err, object.ErrSorry) { // The receiver is an agent, or lives elsewhere.
		return nil
	}
	return err
}
