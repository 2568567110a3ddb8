package envelope

import (
	"strings"

	"github.com/bondkqml/bond/kqml"
)

// A Verb is a performative that the core tells apart from the rest.
type Verb uint8

// The verbs, in the order of verbNames.
const (
	Other Verb = iota
	Tell
	AskOne
	Achieve
	Request
	Reply
	Error
	Sorry
	Deny
	AskAll
	AskIf
	StreamAll
	Subscribe
	Discard
	Ready
	EOS
	Next
	Rest
	Standby
	Generator
	Insert
	DeleteOne
	DeleteAll
)

var verbNames = [...]string{
	"", kqml.Tell, kqml.AskOne, kqml.Achieve, kqml.Request, kqml.Reply, kqml.Error, kqml.Sorry, kqml.Deny,
	kqml.AskAll, kqml.AskIf, kqml.StreamAll, kqml.Subscribe, kqml.Discard, kqml.Ready, kqml.EOS, kqml.Next, kqml.Rest,
	kqml.Standby, kqml.Generator, kqml.Insert, kqml.DeleteOne, kqml.DeleteAll,
}

// VerbOf reads a verb in any case. It takes ask for ask-one.
func VerbOf(word string) Verb {
	switch word { // Most messages have one of these.
	case kqml.Tell:
		return Tell
	case kqml.AskOne:
		return AskOne
	case kqml.Achieve:
		return Achieve
	}
	for v, name := range &verbNames {
		if len(word) == len(name) && (word == name || strings.EqualFold(word, name)) {
			return Verb(v)
		}
	}
	if strings.EqualFold(word, "ask") {
		return AskOne
	}
	return Other
}

func (v Verb) String() string { return verbNames[v] }

// IsFailure reports whether v is one of the three that are never answered.
func (v Verb) IsFailure() bool { return v == Error || v == Sorry || v == Deny }

// IsQuestion reports whether v makes no sense without an answer.
func (v Verb) IsQuestion() bool {
	return v == AskOne || v == AskAll || v == AskIf || v == Subscribe || v.IsStream()
}

// Reads reports whether v asks only to be told something, at once.
func (v Verb) Reads() bool { return v == AskOne || v == AskAll || v == AskIf || v == StreamAll }

// IsStream reports whether v asks for answers that end with eos.
func (v Verb) IsStream() bool { return v == StreamAll || v == Standby || v == Generator }

// IsDemand reports whether v asks for something, whatever label it quotes.
func (v Verb) IsDemand() bool { return v.IsQuestion() || v == Achieve || v == Request || v.IsQuery() }

// IsQuery reports whether v is one of the verbs for a knowledge base.
func (v Verb) IsQuery() bool { return v >= Insert || v.Reads() }

// Reaches reports whether v may call an operation that was declared with another.
func (v Verb) Reaches(declared Verb) bool {
	return v == declared || v == Request || v.IsStream() && declared.IsStream()
}

// Steers reports whether v's :in-reply-to names a conversation of the receiver's, rather than a
// question that the receiver asked.
func (v Verb) Steers() bool { return v == Discard || v == Next || v == Rest }
