package security

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/internal/keys"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/syntax/frame"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A handshake is the first four messages of a link between two guards:
//
//	dialler:  (authenticate :content (:name ann :challenge C1))
//	listener: (authenticate :content (:name alpha :challenge C2 :signature S1))
//	dialler:  (authenticate :content (:signature S2))
//	listener: (authenticate :content ())
//
// Either may say deny instead. An end without a key has no name or signature.
type handshake struct {
	trust   *Trust
	channel object.Channel
	own     *Key

	other   string
	proven  bool
	verdict keys.Verdict
}

type step struct {
	Name      string     `kqml:",omitempty"`
	Wants     string     `kqml:",omitempty"` // Wants is the identity that the dialler expects.
	Challenge keys.Bytes `kqml:",omitempty"`
	Signature keys.Bytes `kqml:",omitempty"`
}

const authenticate = "authenticate"

func (h *handshake) run(ctx context.Context) error {
	if h.channel.Dialed {
		return h.asDialler(ctx)
	}
	return h.asListener(ctx)
}

func (h *handshake) asDialler(ctx context.Context) error {
	challenge := keys.Random()
	theirs, err := h.exchange(step{Name: h.name(), Wants: h.channel.Name, Challenge: challenge})
	if err != nil {
		return err
	}
	if want := h.channel.Name; want != "" && !strings.EqualFold(theirs.Name, want) {
		return h.refuse(fault.Errorf(object.ErrDenied, "the server says that it is %.80s, not %s", cmp.Or(theirs.Name, Anonymous), want))
	}
	// The server is checked first, so that a stranger gets no signature.
	if err := h.check(ctx, theirs.Name, challenge, theirs.Signature); err != nil {
		return h.refuse(err)
	}
	signature, err := h.prove(theirs)
	if err == nil {
		_, err = h.exchange(step{Signature: signature})
	}
	return err
}

func (h *handshake) asListener(ctx context.Context) error {
	hello, err := h.read()
	if err != nil {
		return err
	}
	if a := h.trust.config.Authority; a != nil && hello.Wants == keys.Authority {
		h.own = a.key.Load()
	}
	signature, err := h.prove(hello)
	if err != nil {
		return h.refuse(err)
	}
	challenge := keys.Random()
	answer, err := h.exchange(step{Name: h.name(), Challenge: challenge, Signature: signature})
	if err != nil {
		return err
	}
	if err := h.check(ctx, hello.Name, challenge, answer.Signature); err != nil {
		return h.refuse(err)
	}
	return h.write(step{})
}

func (h *handshake) name() string {
	if name := h.own.Name(); name != Anonymous {
		return name
	}
	return ""
}

// prove answers the other end's challenge, for this connection alone.
func (h *handshake) prove(theirs step) (keys.Bytes, error) {
	if len(theirs.Challenge) != keys.RandomSize {
		return nil, fault.Errorf(object.ErrDenied, "a challenge has %d bytes", keys.RandomSize)
	}
	if h.name() == "" {
		return nil, nil
	}
	p := keys.Proof{Prover: h.name(), Verifier: theirs.Name, Dialled: h.channel.Dialed, Challenge: theirs.Challenge, Binding: h.channel.Binding}
	return p.Statement().Sign(h.own.file.Private()), nil
}

// check learns whether the other end is who it claims to be.
func (h *handshake) check(ctx context.Context, claimed string, challenge, signature keys.Bytes) (err error) {
	t := h.trust
	p := keys.Proof{
		Prover:    claimed,
		Verifier:  h.name(),
		Dialled:   !h.channel.Dialed,
		Challenge: challenge,
		Binding:   h.channel.Binding,
		Signature: signature,
	}
	switch claimed {
	case "":
		h.other, err = t.withoutProof(h.channel)
		return err
	case keys.Authority:
		if !p.Statement().SignedBy(t.config.Key.file.AuthorityKey, signature) {
			return errNoProof(claimed)
		}
	default:
		if name, _ := keys.CheckName(claimed); name != claimed {
			return fault.Errorf(object.ErrDenied, "%.80q is no identity", claimed)
		}
		if h.verdict, err = askVerdict(ctx, t, verify, p, (*Authority).verify); err != nil {
			return err
		}
	}
	h.other = claimed
	h.proven = true
	return nil
}

// refuse tells the other end why, and returns the reason.
func (h *handshake) refuse(reason error) error {
	failure := &object.Error{Code: object.ErrUnreachable, Comment: reason.Error()}
	if errors.Is(reason, object.ErrDenied) {
		failure.Code = object.ErrDenied
	}
	_ = writeMessage(h.channel.Conn, failure.Message()) // The reason is the error to report.
	return reason
}

func (h *handshake) exchange(s step) (step, error) {
	if err := h.write(s); err != nil {
		return step{}, err
	}
	return h.read()
}

func (h *handshake) write(s step) error {
	content, err := kqml.Marshal(s)
	if err != nil {
		return err
	}
	return writeMessage(h.channel.Conn, kqml.NewMessage(authenticate, content))
}

func (h *handshake) read() (s step, err error) {
	m, err := readMessage(h.channel.Conn)
	if err != nil {
		return s, err
	}
	if !m.Is(authenticate) || kqml.Unmarshal(m.Content(), &s) != nil {
		return s, h.refuse(fault.Errorf(object.ErrDenied, "expected a step of authentication, and found another %.40s", m.Verb()))
	}
	return s, nil
}

func writeMessage(w io.Writer, m kqml.Message) error {
	_, err := io.WriteString(w, m.String()+"\n")
	return transport.Plain(err)
}

const maxStep = 8 << 10

// readMessage takes a byte at a time, as what follows belongs to the link. An
// error, sorry or deny becomes an error.
func readMessage(r io.Reader) (kqml.Message, error) {
	var scanner frame.Scanner
	text := make([]byte, 0, 512)
	b := make([]byte, 1)
	for ended := false; !ended; {
		n, err := r.Read(b)
		if n == 0 && err != nil && !errors.Is(err, transport.ErrFrameEnd) {
			return kqml.Message{}, fault.Errorf(object.ErrUnreachable, "the connection ended during authentication: %v", transport.Plain(err))
		}
		text = append(text, b[:n]...)
		if len(text) > maxStep {
			return kqml.Message{}, fault.Errorf(object.ErrLimit, "a message of authentication is too large: the limit is %d bytes", maxStep)
		}
		_, ended = scanner.Scan(b[:n])
	}
	m, err := kqml.ParseMessage(string(text))
	if err != nil {
		return m, err
	}
	return m, object.ErrorOf(m)
}
