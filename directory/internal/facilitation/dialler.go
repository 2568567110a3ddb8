package facilitation

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/internal/syntax/frame"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// pingTimeout is how long an agent has to answer a ping.
const pingTimeout = 2 * time.Second

var ping = kqml.MustParseMessage("(ping :sender facilitator :reply-with alive)")

// A dialler is the stream to an agent that takes one message a connection.
type dialler struct {
	network object.Network
	address string
	pacer   *pacer // This is nil unless it is a Companions agent.
	ctx     context.Context
	stop    context.CancelFunc

	// connected holds a token for each connection, of which there is one at a time, because the
	// agent answers a ping on its newest.
	connected chan struct{}

	scanner frame.Scanner
	pending []byte

	// The pipe carries what the agent wrote back on those connections.
	answers *io.PipeReader
	answer  *io.PipeWriter
}

func newDialler(network object.Network, address string, pacer *pacer) *dialler {
	d := &dialler{network: network, address: address, pacer: pacer, connected: make(chan struct{}, 1)}
	d.ctx, d.stop = context.WithCancel(context.Background())
	d.answers, d.answer = io.Pipe()
	return d
}

func (d *dialler) Read(p []byte) (int, error) { return d.answers.Read(p) }

func (d *dialler) Close() error {
	d.stop()
	return d.answer.Close()
}

func (d *dialler) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n, ended := d.scanner.Scan(rest)
		d.pending = append(d.pending, rest[:n]...)
		rest = rest[n:]
		if !ended {
			continue
		}
		m, err := kqml.ParseMessage(string(d.pending))
		d.pending = nil
		if err != nil || isBareAcknowledgement(m) {
			continue
		}
		if err := d.send(m.WithoutPackage()); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// heard is told of each message that the agent sends on a connection of its own.
func (d *dialler) heard(m kqml.Message) {
	if d.pacer != nil {
		d.pacer.heard(m)
	}
}

func (d *dialler) send(m kqml.Message) error {
	if d.pacer != nil {
		m = forCompanion(m)
		d.pacer.awaitTurn(d.ctx, m)
	}
	update, err := d.exchange(m)
	if !update.IsZero() {
		_, _ = io.WriteString(d.answer, update.String()) // This fails only once the link is closed.
	}
	return err
}

// exchange sends m on a new connection. Only a ping is answered there, and the
// answer is the zero Message if none came in time.
func (d *dialler) exchange(m kqml.Message) (answer kqml.Message, err error) {
	d.connected <- struct{}{} // Every exchange has a deadline, so this wait has one too.
	defer func() { <-d.connected }()
	ctx, cancel := context.WithTimeout(d.ctx, transport.HandshakeTimeout)
	defer cancel()
	conn, err := d.network.Dial(ctx, d.address)
	if err != nil {
		return answer, fmt.Errorf("cannot dial the agent: %w", transport.Plain(err))
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_, err = io.WriteString(conn, m.String()+"\n")
	if err != nil || !m.Is("ping") {
		return answer, err
	}
	defer time.AfterFunc(pingTimeout, cancel).Stop()
	reader := kqml.NewReader(conn)
	reader.MaxSize = 64 << 10
	answer, _ = reader.Read() // An agent that is slow to answer has not gone.
	return answer, nil
}

// answersPing does not queue behind the messages that wait for the agent.
func (d *dialler) answersPing() bool {
	update, _ := d.exchange(ping)
	return !update.IsZero()
}
