package object

import (
	"strings"

	"github.com/bondkqml/bond/kqml"
)

// A verb is a performative that the runtime tells apart from the rest.
type verb uint8

const (
	verbOther verb = iota
	verbTell
	verbAskOne
	verbAchieve
	verbRequest
	verbReply
	verbError
	verbSorry
	verbDeny
	verbAskAll
	verbAskIf
	verbStreamAll
	verbSubscribe
	verbDiscard
	verbReady
	verbEOS
	verbNext
	verbRest
	verbStandby
	verbGenerator
	verbInsert
	verbDeleteOne
	verbDeleteAll
)

var verbNames = [...]string{
	"", kqml.Tell, kqml.AskOne, kqml.Achieve, kqml.Request, kqml.Reply, kqml.Error, kqml.Sorry, kqml.Deny,
	kqml.AskAll, kqml.AskIf, kqml.StreamAll, kqml.Subscribe, kqml.Discard, kqml.Ready, kqml.EOS, kqml.Next, kqml.Rest,
	kqml.Standby, kqml.Generator, kqml.Insert, kqml.DeleteOne, kqml.DeleteAll,
}

func verbOf(word string) verb {
	for v, name := range verbNames {
		if len(word) == len(name) && (word == name || strings.EqualFold(word, name)) {
			return verb(v)
		}
	}
	if strings.EqualFold(word, "ask") {
		return verbAskOne
	}
	return verbOther
}

func (v verb) String() string { return verbNames[v] }

// isFailure reports whether v is one of the three that are never answered.
func (v verb) isFailure() bool { return v == verbError || v == verbSorry || v == verbDeny }

// isQuestion reports whether v makes no sense without an answer.
func (v verb) isQuestion() bool {
	return v == verbAskOne || v == verbAskAll || v == verbAskIf || v == verbSubscribe || v.isStream()
}

// isStream reports whether v asks for answers that end with eos.
func (v verb) isStream() bool { return v == verbStreamAll || v == verbStandby || v == verbGenerator }

// isDemand reports whether v asks for something, whatever label it quotes.
func (v verb) isDemand() bool {
	return v.isQuestion() || v == verbAchieve || v == verbRequest || v.isQuery()
}

// isQuery reports whether v is one of the verbs for a knowledge base.
func (v verb) isQuery() bool {
	return v >= verbInsert || v == verbAskIf || v == verbAskOne || v == verbAskAll || v == verbStreamAll
}

// reaches reports whether v may call an operation that was declared with another.
func (v verb) reaches(declared verb) bool {
	return v == declared || v == verbRequest || v.isStream() && declared.isStream()
}

// steers reports whether v's :in-reply-to names a conversation of the
// receiver's, rather than a question that the receiver asked.
func (v verb) steers() bool { return v == verbDiscard || v == verbNext || v == verbRest }

// An envelope is a message with the parts that routing needs picked out.
type envelope struct {
	message                                     kqml.Message
	sender, label, inReplyTo, ontology, content kqml.Value
	verb                                        verb
	noReply                                     bool // it says :reply-with nil
	addressed                                   bool // it has a :receiver
	unsigned                                    bool // sender is its link's name, and has yet to be written into message
	delegated                                   bool // a relay has named the identity that it is from
	falsified                                   bool // its link may not speak for its sender
}

// signed returns the message with its :sender.
func (e *envelope) signed() kqml.Message {
	if e.unsigned {
		return e.message.With(kqml.Sender, e.sender)
	}
	return e.message
}

// open fills the envelope from m in one pass, and returns the :receiver.
func (e *envelope) open(m kqml.Message) (receiver kqml.Value) {
	for key, value := range m.Params() {
		e.set(key, value, &receiver)
	}
	e.seal(m, receiver)
	return receiver
}

// openRead is open for the message that r has just read.
func (e *envelope) openRead(m kqml.Message, r *kqml.Reader) (receiver kqml.Value) {
	for key, value := range r.Params() {
		e.set(key, value, &receiver)
	}
	e.seal(m, receiver)
	return receiver
}

func (e *envelope) set(key string, value kqml.Value, receiver *kqml.Value) {
	field := e.field(key, receiver)
	if field == nil {
		field = e.field(fold(key), receiver)
	}
	if field != nil && field.IsZero() {
		*field = value
	}
}

func (e *envelope) seal(m kqml.Message, receiver kqml.Value) {
	e.message, e.verb, e.addressed = m, verbOf(m.Verb()), !receiver.IsZero()
	if e.noReply = isNil(e.label); e.noReply {
		e.label = kqml.Value{}
	}
	if isNil(e.inReplyTo) {
		e.inReplyTo = kqml.Value{}
	}
}

func (e *envelope) field(key string, receiver *kqml.Value) *kqml.Value {
	switch key {
	case kqml.Receiver:
		return receiver
	case kqml.Content:
		return &e.content
	case kqml.Sender:
		return &e.sender
	case kqml.ReplyWith:
		return &e.label
	case kqml.InReplyTo:
		return &e.inReplyTo
	case kqml.Ontology:
		return &e.ontology
	}
	return nil
}

func isNil(v kqml.Value) bool { return len(v.String()) == len("nil") && v.Is("nil") }

// isReply reports whether the message continues a conversation rather than
// starts one. Such a message is never answered with an error.
func (e *envelope) isReply() bool {
	return e.verb.isFailure() || e.verb == verbDiscard || !e.inReplyTo.IsZero() && !e.verb.isDemand()
}

func (e *envelope) wantsReply() bool { return !e.label.IsZero() || e.verb.isQuestion() && !e.noReply }

// within reports whether :ontology, if there is one, names the subprotocol.
func (e *envelope) within(subprotocol string) bool {
	name := e.ontology.Text()
	return name == subprotocol || e.ontology.IsZero() || strings.EqualFold(name, subprotocol)
}
