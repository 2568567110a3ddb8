package agvent

import (
	"time"

	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/events/eventwire"
	"github.com/bondkqml/bond/internal/events/script"
	"github.com/bondkqml/bond/internal/monitorwire/agventview"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// What clients ask the object named agvents.
var (
	serving = object.NewSubprotocol("agvents", object.Doc("Publishes events that carry their own behaviour."))

	listTypes   = object.Ask[struct{}, []dispatch.Type](serving, "types", object.Doc("Gives the advertisement list."))
	advertise   = object.Achieve[advertiseArgs, dispatch.Advert](serving, "advertise", object.Doc("Advertises a type, for as long as the link lasts."))
	unadvertise = object.Achieve[unadvertiseArgs, struct{}](serving, "unadvertise", object.Doc("Takes an advertisement back."))
	attend      = object.Achieve[clientName, dispatch.Standing](serving, "attend", object.Doc("Tells when a subscribed type is advertised or unadvertised."))
	learn       = object.Achieve[learnArgs, behavior](serving, "learn", object.Doc("Checks a behaviour, and keeps it under its hash."))
	launch      = object.Achieve[launchArgs, outcome](serving, "launch", object.Doc("Sends an agvent off, and answers when its last clone is disposed of."))
	recall      = object.Ask[behaviorName, behavior](serving, "behavior", object.Doc("Gives the behaviour with a hash."))
	resume      = object.Achieve[resumeArgs, struct{}](serving, "resume", object.Doc("Says what an agvent did at a subscriber."))
)

// peersName is the object that other servers talk to. It is apart for the sake of access lists.
const peersName = agventview.Name + ".peers"

var (
	travelling = object.NewSubprotocol("agvent-travel")

	travel        = object.Achieve[clone, outcome](travelling, "travel")
	fetchBehavior = object.Ask[behaviorName, behavior](travelling, "behavior")
	abort         = object.Tell[abortArgs](travelling, "abort")
)

// errUnknownBehavior asks for the behaviour to be taught, or taught again.
const errUnknownBehavior object.Code = "unknown-behavior"

// A clientName tells apart the clients of one link.
type clientName struct {
	Client string `kqml:",omitempty" doc:"From a ticket. Without it, whoever is on this link."`
}

type advertiseArgs struct {
	clientName
	Type       string   `kqml:",required"`
	Parent     string   `kqml:",omitempty"`
	Attributes []string `kqml:",omitempty"`
	Ancestors  []string `kqml:",omitempty" doc:"In place of the parent, to renew an advertisement as it was answered."`
}

type unadvertiseArgs struct {
	clientName
	Type string `kqml:",required"`
}

// The ready that answers attend has a standing. Each later tell is (advertised :type T)
// or (unadvertised :type T), with :already true where it is the subscription that is new.
const (
	advertisedWord   = "advertised"
	unadvertisedWord = "unadvertised"
)

type learnArgs struct {
	clientName
	Source string `kqml:",required"`
}

type behaviorName struct {
	Hash   string `kqml:",required"`
	Server string `kqml:",omitempty" doc:"One that has it."`
}

type behavior struct {
	Hash         string
	Source       string `kqml:",omitempty"`
	OnServer     bool   `kqml:",omitempty"`
	OnSubscriber bool   `kqml:",omitempty"`
}

// A body is an agvent apart from its content. Only its beliefs may change.
type body struct {
	ID        string     `kqml:",omitempty"` // ID is set for a signed agvent. It comes from newID.
	Behavior  string     `kqml:",omitempty"` // Behavior is a hash.
	Goals     kqml.Value `kqml:",omitempty"`
	Sealed    *sealed    `kqml:",omitempty"`
	Signature []byte     `kqml:",omitempty"`
	Beliefs   kqml.Value `kqml:",omitempty"`
}

func (b body) size(content kqml.Value) int {
	return len(content.String()) + len(b.ID) + len(b.Goals.String()) + b.Sealed.size() + len(b.Signature) + len(b.Beliefs.String())
}

type launchArgs struct {
	clientName
	Content kqml.Value `kqml:",required"`
	body
}

// envelopeKey is the attribute that makes an event an agvent.
const envelopeKey = eventwire.AgventKey

// An envelope is what a subscriber needs beside the content.
type envelope struct {
	body
	Path     []string `kqml:",omitempty"`
	Clone    string   `kqml:",omitempty"` // Clone tells a signed agvent's clones apart.
	Dialogue string   `kqml:",omitempty"` // Dialogue is the journey, if the behaviour is to run there.
	Visit    string   `kqml:",omitempty"` // Visit is what to resume, if the server waits.
	// Source is sent to an absent subscriber, as no server stores behaviour.
	Source string `kqml:",omitempty"`
}

// around returns the event that carries an agvent to a subscriber.
func (e envelope) around(content kqml.Value) (kqml.Value, error) {
	v, err := kqml.Marshal(e)
	if err != nil || v.String() == "()" {
		return content, err
	}
	m, err := content.Message()
	if err != nil {
		return content, err
	}
	return m.With(envelopeKey, v).Value(), nil
}

// A clone is an agvent on its way between servers.
type clone struct {
	Journey   string     `kqml:",required"` // Journey is the same for all the clones of one agvent.
	Publisher string     `kqml:",required"` // Publisher is named as its first server knows it.
	Content   kqml.Value `kqml:",required"`
	body
	Path    []string `kqml:",required"`
	Targets []target `kqml:",required"`
	// Matched says that no script has chosen the targets, so one that has gone is no failure.
	Matched bool          `kqml:",omitempty"`
	Left    time.Duration `kqml:",required"`
}

// A target is a subscriber, or a server to run on.
type target struct {
	Server string `kqml:",omitempty"`
	Client string `kqml:",omitempty"`
}

// An outcome is what a clone, and all that came of it, has for the publisher.
type outcome struct {
	Reports  []report  `kqml:",omitempty"`
	Failures []failure `kqml:",omitempty"`
	More     int       `kqml:",omitempty"` // More counts the failures that are not listed.
}

type report struct {
	target
	Content kqml.Value `kqml:",omitempty"`
	Sealed  []byte     `kqml:",omitempty"` // Sealed stands in place of the content.
}

type failure struct {
	script.Fault
	Sealed []byte   `kqml:",omitempty"` // Sealed holds the real fault.
	Path   []string `kqml:",omitempty"`
}

type resumeArgs struct {
	Visit   string         `kqml:",required"`
	Reports []report       `kqml:",omitempty"`
	Clones  []script.Clone `kqml:",omitempty"`
	Failure *failure       `kqml:",omitempty"`
}

// abortArgs tell a server to end all the clones of an agvent that has passed a limit.
type abortArgs struct {
	Journey string `kqml:",required"`
	Failure failure
}
