package object

import (
	"errors"
	"strconv"

	"github.com/bondkqml/bond/kqml"
)

// An outgoing is a message before it is addressed: plain, or a typed call.
type outgoing struct {
	message kqml.Message
	call    typedCall
}

// outline returns the verb and the operation, as in "achieve add".
func (out outgoing) outline() string {
	if out.call != nil {
		m, _ := out.call.parts()
		return m.verb.String() + " " + m.name
	}
	if head := out.message.Content().At(0); head.Kind() == kqml.KindWord {
		return shownText(out.message.Verb() + " " + head.String())
	}
	return shownText(out.message.Verb())
}

// compose appends the message as it is sent along a route. A slot other than 0
// becomes its label.
func (e *Executable) compose(dst []byte, out outgoing, to *route, from *Object, slot uint64) (_ []byte, err error) {
	if out.call != nil {
		m, args := out.call.parts()
		dst = e.appendAddress(append(append(dst, '('), m.verb.String()...), to, from, slot, true)
		if slot == 0 && m.verb.isQuestion() {
			dst = appendParam(dst, kqml.ReplyWith, "nil")
		}
		dst = appendParam(dst, kqml.Ontology, m.subprotocol.name)
		if dst, err = m.appendContent(append(dst, " :content "...), args); err != nil {
			return dst, err
		}
	} else {
		m := out.message
		if m.IsZero() {
			return dst, errors.New("cannot send the zero Message")
		}
		dst = e.appendAddress(append(append(dst, '('), m.Verb()...), to, from, slot, m.Get(kqml.Sender).IsZero())
		for key, value := range m.Params() {
			if (to.name() == "" || !isAnyOf(key, kqml.Receiver)) && (slot == 0 || !isAnyOf(key, kqml.ReplyWith)) {
				dst = appendParam(dst, key, value.String())
			}
		}
	}
	dst = append(dst, ")\n"...)
	return dst, e.checkSize(dst)
}

// appendAddress writes the label before any content, so that a receiver that
// gives up on a message midway can still quote it.
func (e *Executable) appendAddress(dst []byte, to *route, from *Object, slot uint64, sign bool) []byte {
	toPeer := to.link != nil && to.link.Peer() != ""
	if from == e.procedures {
		from = nil
	}
	switch {
	case !sign:
	case from != nil && toPeer:
		dst = append(append(appendParam(dst, kqml.Sender, from.name), '@'), e.name...)
	case from != nil:
		dst = appendParam(dst, kqml.Sender, from.name)
	case !toPeer: // a peer knows the executable by its link
		dst = appendParam(dst, kqml.Sender, e.name)
	}
	dst = appendParam(dst, kqml.Receiver, to.name())
	if slot != 0 {
		dst = appendLabel(append(dst, " :reply-with "...), slot)
	}
	return dst
}

// appendParam adds a parameter, unless value, which is KQML text, is empty.
func appendParam(dst []byte, key, value string) []byte {
	if value == "" {
		return dst
	}
	return append(append(append(append(dst, ' '), key...), ' '), value...)
}

func (e *Executable) checkSize(line []byte) error {
	if size := len(line) - len("\n"); size > e.limits.MessageSize {
		return ErrLimit.errorf("a message of %d bytes is too large: the size limit is %d", size, e.limits.MessageSize)
	}
	return nil
}

func (e *Executable) recycle(buf *[]byte) {
	if cap(*buf) <= 64<<10 {
		e.scratch.Put(buf)
	}
}

// A label is q and the number of its slot.
func appendLabel(dst []byte, slot uint64) []byte {
	return strconv.AppendUint(append(dst, 'q'), slot, 10)
}

func parseLabel(label kqml.Value) (slot uint64, ok bool) {
	text := label.Text()
	if len(text) < 2 || len(text) > 19 || text[0]|0x20 != 'q' {
		return 0, false
	}
	for _, c := range []byte(text[1:]) {
		if c < '0' || c > '9' {
			return 0, false
		}
		slot = slot*10 + uint64(c-'0')
	}
	return slot, true
}
