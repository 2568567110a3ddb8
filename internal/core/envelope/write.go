package envelope

import (
	"cmp"
	"strings"

	"github.com/bondkqml/bond/kqml"
)

// An Address is a message's :sender and :receiver. Each is KQML text, or empty for none.
type Address struct{ Sender, Receiver string }

// AddressOf returns what m's text says.
func AddressOf(m kqml.Message) Address {
	return Address{m.Get(kqml.Sender).String(), m.Get(kqml.Receiver).String()}
}

// AppendParam adds a parameter, unless value, which is KQML text, is empty.
func AppendParam(dst []byte, key, value string) []byte {
	if value == "" {
		return dst
	}
	dst = append(dst, ' ')
	dst = append(dst, key...)
	dst = append(dst, ' ')
	return append(dst, value...)
}

// AppendReaddressed appends m with a new address. Everything else keeps its place and spelling.
func AppendReaddressed(dst []byte, m kqml.Message, was, now Address) []byte {
	if was.Receiver == now.Receiver && (was.Sender == now.Sender || was.Sender == "") {
		text := m.String()
		dst = append(dst, text[:len(text)-1]...)
		if was.Sender == "" {
			dst = AppendParam(dst, kqml.Sender, now.Sender)
		}
		return append(dst, ")\n"...)
	}
	dst = append(dst, '(')
	dst = append(dst, m.Verb()...)
	for key, value := range m.Params() {
		switch {
		case strings.EqualFold(key, kqml.Sender):
			dst = AppendParam(dst, key, now.Sender)
			now.Sender = ""
		case strings.EqualFold(key, kqml.Receiver):
			dst = AppendParam(dst, key, now.Receiver)
			now.Receiver = ""
		default:
			dst = AppendParam(dst, key, value.String())
		}
	}
	dst = AppendParam(dst, kqml.Sender, now.Sender)
	dst = AppendParam(dst, kqml.Receiver, now.Receiver)
	return append(dst, ")\n"...)
}

// AppendReply appends the reply of the named object to e. That is m or, if m is zero, a message with
// verb v and the content, which may be anything that [kqml.Marshal] takes. Only content can fail.
func (e *Envelope) AppendReply(dst []byte, from string, v Verb, m kqml.Message, content any) (_ []byte, err error) {
	dst = append(dst, '(')
	if m.IsZero() {
		dst = append(dst, v.String()...)
	} else {
		dst = append(dst, m.Verb()...)
	}
	dst = AppendParam(dst, kqml.Sender, from)
	dst = AppendParam(dst, kqml.Receiver, e.Sender.String())
	var label kqml.Value
	others := make([][2]string, 0, 4) // With this, a long message is scanned only once.
	for key, value := range m.Params() {
		if strings.EqualFold(key, kqml.InReplyTo) {
			label = cmp.Or(label, value)
		} else if !IsAddressKey(key) {
			others = append(others, [2]string{key, value.String()})
		}
	}
	dst = AppendParam(dst, kqml.InReplyTo, cmp.Or(label, e.Label).String())
	for _, param := range others {
		dst = AppendParam(dst, param[0], param[1])
	}
	if content != nil {
		dst = append(dst, " :content "...)
		if dst, err = kqml.Append(dst, content); err != nil {
			return dst, err
		}
	}
	return append(dst, ")\n"...), nil
}

// IsAddressKey reports whether a keyword is :sender or :receiver.
func IsAddressKey(key string) bool {
	return strings.EqualFold(key, kqml.Sender) || strings.EqualFold(key, kqml.Receiver)
}
