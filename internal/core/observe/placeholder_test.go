package observe_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
)

func TestEveryRedactedTextHasAPlaceholder(t *testing.T) {
	pieces := []string{
		"-----BEGIN PRIVATE KEY-----", "postgres://ann:", "nats://", "ann:", "@host", "@host:5432", "@tcp(host)", "?token=", "&key=",
		";Pwd=", "password = ", `"secret": `, "\nAuthorization: ", "Bearer ", " --password ", "(login :pin ", "(password ", "(set a ",
		"(create :state ", "pw", "pw", "12", " ", "\n", `"`, "'", `\`, "(", ")", "{", "}", "/", "...", "é",
	}
	random := rand.New(rand.NewPCG(1, 2))
	redacted := 0
	for range 5000 {
		var text strings.Builder
		for range 1 + random.IntN(7) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		shown := observe.RedactText(text.String())
		isRedacted := shown != text.String()
		if isRedacted {
			redacted++
		}
		if observe.HasPlaceholder(kqml.String(shown)) != isRedacted {
			t.Fatalf("%q, shown as %q, is misjudged", text.String(), shown)
		}
	}
	is.Equal(t, redacted > 1000, true)
}

func TestEveryRedactedValueHasAPlaceholder(t *testing.T) {
	for _, text := range []string{
		`(:user ann :password pw)`, `((token pw))`, `(token . pw)`, `("--pass" "pw")`, `(:code 7)`, `(set a 1)`, `(create :state (:a 1))`,
		`'(:pin 1)`, `(nats://pw@host)`, strings.Repeat("(", 101) + strings.Repeat(")", 101),
	} {
		value := kqml.MustParse(text)
		is.Equal(t, observe.HasPlaceholder(value), false)
		is.Equal(t, observe.HasPlaceholder(observe.RedactValue("settings", value, "code")), true)
	}
	is.Equal(t, observe.HasPlaceholder(observe.Outline(kqml.MustParseMessage("(tell :content (a b))")).Value()), true)
}

func TestHiddenIsAlsoAnOrdinaryWord(t *testing.T) {
	for _, text := range []string{`hidden`, `(:visibility "hidden")`, `"https://hidden.test/?mode=hidden"`, `"p[hidden] {}"`} {
		is.Equal(t, observe.HasPlaceholder(kqml.MustParse(text)), false)
	}
}
