package slots

import (
	"strconv"

	"github.com/bondkqml/bond/kqml"
)

// AppendLabel appends the :reply-with of a waiter, which is q and its id.
func AppendLabel(dst []byte, id uint64) []byte { return strconv.AppendUint(append(dst, 'q'), id, 10) }

// Label returns what AppendLabel writes.
func Label(id uint64) kqml.Value { return kqml.Word(string(AppendLabel(nil, id))) }

// ParseLabel takes either case, because Lisp agents answer in capitals.
func ParseLabel(label kqml.Value) (id uint64, ok bool) {
	text := label.Text()
	if len(text) < 2 || len(text) > 19 || text[0] != 'q' && text[0] != 'Q' {
		return 0, false
	}
	for _, c := range []byte(text[1:]) {
		if c < '0' || c > '9' {
			return 0, false
		}
		id = id*10 + uint64(c-'0')
	}
	return id, true
}
