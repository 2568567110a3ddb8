package observe

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bondkqml/bond/kqml"
)

// Hidden stands in for a secret.
var Hidden = kqml.String("[hidden]")

// A message is cut down to these, so that it fits inside a batch.
const (
	maxSize  = 64 << 10
	maxDepth = 100
)

// Redact returns m as a watcher may see it. At any depth, it hides credentials, the fields that
// secretNames names, the values in the :state of a (create ...), and the value of a (set NAME VALUE).
// Only the caller can know that the property which m itself sets is public.
func Redact(m kqml.Message, setsPublic bool, secretNames ...string) kqml.Message {
	if len(m.String()) > maxSize {
		return Outline(m)
	}
	r := redactor{secretNames: secretNames}
	if setsPublic {
		r.publicSet = m.Content()
	}
	shown := r.value(m.Value(), 0)
	if shown == m.Value() {
		return m
	}
	redacted, err := shown.Message()
	if err != nil {
		return Outline(m)
	}
	return redacted
}

// RedactValue is Redact for the value of a property.
func RedactValue(name string, v kqml.Value, secretNames ...string) kqml.Value {
	if IsCredential(name) {
		return Hidden
	}
	return redactor{secretNames: secretNames}.value(v, 0)
}

// Outline returns m with its addresses and the name of its operation, and a note
// in place of the rest.
func Outline(m kqml.Message) kqml.Message {
	const maxWord = 300
	verb := m.Verb()
	if len(verb) > maxWord {
		verb = "message"
	}
	outline := kqml.NewMessage(verb, kqml.Value{})
	for _, key := range []string{kqml.Sender, kqml.Receiver, kqml.ReplyWith, kqml.InReplyTo} {
		if v := m.Get(key); v.Kind() == kqml.KindWord && len(v.String()) <= maxWord {
			outline = outline.With(key, v)
		}
	}
	content := []kqml.Value{kqml.String(fmt.Sprintf("[cut from a message of %d bytes]", len(m.String())))}
	if head := m.Content().At(0); head.Kind() == kqml.KindWord && len(head.String()) <= maxWord {
		content = slices.Insert(content, 0, head)
	}
	return outline.With(kqml.Content, kqml.List(content...))
}

// A redactor hides the secrets in one message or value.
type redactor struct {
	secretNames []string
	publicSet   kqml.Value // the message's content, if that sets a public property
}

// value returns v itself if there is nothing to hide.
func (r redactor) value(v kqml.Value, depth int) kqml.Value {
	if depth >= maxDepth {
		return kqml.String("[too deep to show]")
	}
	if v.Kind() == kqml.KindList {
		return r.list(v, depth)
	}
	if inner, ok := v.Quoted(); ok {
		shown := r.value(inner, depth+1)
		if shown == inner {
			return v
		}
		return reparsed(v.String()[:1] + shown.String())
	}
	if text := RedactText(v.Text()); text != v.Text() {
		return kqml.String(text)
	}
	return v
}

func (r redactor) list(v kqml.Value, depth int) kqml.Value {
	items := slices.Collect(v.Items())
	isPublic := depth == 1 && v == r.publicSet
	setsSecret := isSet(items) && (!isPublic || r.isSecret(items[1].Text()))
	shown := make([]kqml.Value, len(items))
	for i, item := range items {
		switch {
		case setsSecret && i >= 2, r.followsSecretName(items, i):
			shown[i] = Hidden
		case isInitialState(items, i):
			shown[i] = withoutValues(item)
		default:
			shown[i] = r.value(item, depth+1)
		}
	}
	if slices.Equal(shown, items) {
		return v
	}
	return kqml.List(shown...)
}

func (r redactor) isSecret(name string) bool {
	name = strings.TrimPrefix(name, ":")
	return IsCredential(name) || slices.ContainsFunc(r.secretNames, func(secret string) bool { return strings.EqualFold(secret, name) })
}

// followsSecretName reports whether item i is the value of a secret. Its name may be a keyword, an
// option of a command, or the head of a pair, which is how properties and maps are written.
func (r redactor) followsSecretName(items []kqml.Value, i int) bool {
	if i == 0 {
		return false
	}
	name := items[i-1]
	switch {
	case i == 1 && len(items) == 2:
	case i == 2 && len(items) == 3 && name.Is("."):
		name = items[0]
	case !isKeyword(name) && !isOption(name):
		return false
	}
	return name.Kind() != kqml.KindList && r.isSecret(name.Text())
}

func isKeyword(v kqml.Value) bool { return strings.HasPrefix(v.String(), ":") }

// isOption reports whether v is such as --password, whose value is the next argument.
func isOption(v kqml.Value) bool {
	return strings.HasPrefix(v.Text(), "-") && !strings.ContainsAny(v.Text(), "= ")
}

// isSet reports whether a list is (set NAME VALUE), and not an operation with keywords.
func isSet(items []kqml.Value) bool {
	return len(items) > 2 && items[0].Is("set") && items[1].Kind() != kqml.KindList && !isKeyword(items[1])
}

// isInitialState reports whether item i is the :state of an object that is to be made. Only the
// store that makes it knows which of its fields are secret.
func isInitialState(items []kqml.Value, i int) bool {
	return i > 0 && items[i-1].Is(":state") && (items[0].Is("create") || items[0].Is("start-trusted"))
}

// withoutValues keeps only the keywords of (:name value ...).
func withoutValues(state kqml.Value) kqml.Value {
	if state.Kind() != kqml.KindList {
		return Hidden
	}
	items := slices.Collect(state.Items())
	for i, item := range items {
		if i%2 == 1 || !isKeyword(item) {
			items[i] = Hidden
		}
	}
	return kqml.List(items...)
}

func reparsed(text string) kqml.Value {
	v, err := kqml.Parse(text)
	if err != nil {
		return Hidden
	}
	return v
}
