package roles

import (
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

func encode[T any](m T) (kqml.Value, error) {
	v, err := kqml.Marshal(m)
	if err != nil {
		return v, fault.Errorf(object.ErrBadArgument, "cannot send a %T: %v", m, err)
	}
	if size := len(v.String()); size > maxMessage {
		return v, fault.Errorf(object.ErrLimit, "a message of %d bytes is too large: the limit is %d", size, maxMessage)
	}
	return v, checkDepth(v)
}

// maxDepth leaves room for what a message or a location is wrapped in.
const maxDepth = 64

func checkDepth(v kqml.Value) error {
	if len(v.String()) > maxDepth && !fits(v, maxDepth) {
		return fault.Errorf(object.ErrLimit, "the value is nested too deeply: the limit is %d levels", maxDepth)
	}
	return nil
}

func fits(v kqml.Value, levels int) bool {
	if quoted, ok := v.Quoted(); ok {
		return levels > 0 && fits(quoted, levels-1)
	}
	for item := range v.Items() {
		if levels == 0 || !fits(item, levels-1) {
			return false
		}
	}
	return true
}
