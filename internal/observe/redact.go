package observe

import (
	"fmt"
	"regexp"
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

var (
	credentials = []string{
		"password", "passwd", "passphrase", "secret", "token", "credential", "credentials",
		"authorization", "signature", "api-key", "api_key", "apikey", "private-key", "private_key",
	}
	urlPassword = regexp.MustCompile(`(://[^/:@\s]*:)[^/\s]+@`)
)

// IsCredential reports whether a keyword or field, such as :db-password, is
// named for a credential.
func IsCredential(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc(credentials, func(word string) bool {
		rest, found := strings.CutSuffix(name, word)
		return found && (rest == "" || strings.ContainsAny(rest[len(rest)-1:], ":-_."))
	})
}

// RedactText hides the passwords in the URLs of a text.
func RedactText(text string) string {
	if !strings.Contains(text, "://") {
		return text
	}
	return urlPassword.ReplaceAllString(text, "${1}hidden@")
}

// Redact returns m as a watcher may see it. Credentials are hidden, and so is
// the value of a (set NAME VALUE), unless the caller knows that the property
// which m itself sets is public.
func Redact(m kqml.Message, setsPublic bool) kqml.Message {
	if len(m.String()) > maxSize {
		return Outline(m)
	} else if !mayHoldSecrets(m.String()) {
		return m
	}
	redacted, err := redact(m.Value(), 0, setsPublic).Message()
	if err != nil {
		return Outline(m)
	}
	return redacted
}

// RedactValue hides the credentials in the value of a property.
func RedactValue(name string, v kqml.Value) kqml.Value {
	if IsCredential(name) {
		return Hidden
	}
	return redact(v, 0, false)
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

// mayHoldSecrets spares most messages the walk.
func mayHoldSecrets(text string) bool {
	if strings.Count(text, "(") > maxDepth || strings.Contains(text, "://") {
		return true
	}
	text = strings.ToLower(text)
	return strings.Contains(text, "set") || slices.ContainsFunc(credentials, func(word string) bool { return strings.Contains(text, word) })
}

func redact(v kqml.Value, depth int, setsPublic bool) kqml.Value {
	if !mayHoldSecrets(v.String()) && depth+strings.Count(v.String(), "(") <= maxDepth {
		return v
	}
	if depth >= maxDepth {
		return kqml.String("[too deep to show]")
	}
	if inner, ok := v.Quoted(); ok {
		quote := v.String()[:len(v.String())-len(inner.String())]
		return reparsed(quote + redact(inner, depth+1, false).String())
	}
	if v.Kind() != kqml.KindList {
		if text := RedactText(v.Text()); text != v.Text() {
			return kqml.String(text)
		}
		return v
	}
	items := slices.Collect(v.Items())
	for i, item := range items {
		key := kqml.Value{}
		if i > 0 {
			key = items[i-1]
		}
		switch {
		case namesCredential(key, i == 1 && len(items) == 2):
			items[i] = Hidden
		case key.Is(kqml.Content) && isSet(item) && (!setsPublic || IsCredential(item.At(1).Text())):
			items[i] = kqml.List(item.At(0), item.At(1), Hidden)
		default:
			items[i] = redact(item, depth+1, false)
		}
	}
	return kqml.List(items...)
}

// namesCredential reports whether what follows key is a credential. Beside
// keywords, that covers a pair, which is how properties and maps are written.
func namesCredential(key kqml.Value, inPair bool) bool {
	return key != Hidden && key.Kind() != kqml.KindList && (inPair || strings.HasPrefix(key.String(), ":")) && IsCredential(key.Text())
}

func isSet(content kqml.Value) bool {
	return content.At(0).Is("set") && content.Len() > 2 && content.At(1).Kind() != kqml.KindList && !strings.HasPrefix(content.At(1).String(), ":")
}

func reparsed(text string) kqml.Value {
	v, err := kqml.Parse(text)
	if err != nil {
		return Hidden
	}
	return v
}
