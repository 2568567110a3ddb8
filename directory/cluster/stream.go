package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond/internal/blocking"
	"github.com/bondkqml/bond/internal/store"
	"github.com/bondkqml/bond/object"
)

const (
	// format is that of all that is kept in JetStream. Each stream bears it.
	format    = 1
	formatKey = "bond-format"

	// attemptPatience is short, since a request to a server that has stopped gets no answer.
	attemptPatience = 2 * time.Second

	// maxConsumers takes the place of the server's default of 1,000: each executable has one.
	maxConsumers = 200_000
)

// JetStream's codes that nats.go has no name for.
const (
	codeNotClustered     jetstream.ErrorCode = 10074
	codeWriteUnderWay    jetstream.ErrorCode = 10164
	codeTooManyConsumers jetstream.ErrorCode = 10026
	codeNoPeers          jetstream.ErrorCode = 10005
	codeAccountFull      jetstream.ErrorCode = 10002
	codeServerFull       jetstream.ErrorCode = 10047
	codeStoreFailed      jetstream.ErrorCode = 10077
)

var (
	// errConflict says that something else was written first. errAgain is for any other reason
	// to start over.
	errConflict = errors.New("another write came first")
	errAgain    = errors.New("the server is behind")
)

func codeOf(err error) jetstream.ErrorCode {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.ErrorCode
	}
	return 0
}

// insist calls attempt until it succeeds, fails with an [object.Code], or ctx ends. Since any
// failed write may yet have happened, attempt must be safe to repeat.
func (c *conn) insist(ctx context.Context, attempt func(context.Context) error) error {
	for pause := time.Duration(0); ; pause = min(max(2*pause, time.Millisecond), 250*time.Millisecond) {
		began := time.Now()
		once, cancel := context.WithTimeout(ctx, attemptPatience)
		err := attempt(once)
		cancel()
		if _, final := errors.AsType[object.Code](err); err == nil || final {
			return err
		} else if refusal := c.refusedSince(began); refusal != nil && errors.Is(err, context.DeadlineExceeded) {
			return refusal
		} else if codeOf(err) == codeStoreFailed || codeOf(err) == codeAccountFull || codeOf(err) == codeServerFull {
			return store.ErrFull.Errorf("JetStream cannot store: %v", err)
		}
		if ctx.Err() == nil && blocking.Sleep(ctx, pause) == nil {
			continue
		} else if !c.nats.IsConnected() {
			return c.errUnreachable()
		}
		return object.ErrUnreachable.Errorf("JetStream at %s does not answer; are most of its servers up? (%v)", c.address.Host, err)
	}
}

func (c *conn) errUnreachable() error {
	return object.ErrUnreachable.Errorf("cannot reach NATS at %s", c.address.Host)
}

// checkServer says what the server lacks.
func (c *Cluster) checkServer(ctx context.Context) error {
	var major, minor int
	version := c.nats.ConnectedServerVersion()
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err == nil && (major < 2 || major == 2 && minor < 12) {
		return fmt.Errorf("NATS at %s is version %s, and Bond needs 2.12 or later", c.address.Host, version)
	}
	return c.insist(ctx, func(ctx context.Context) error {
		_, err := c.js.AccountInfo(ctx)
		if errors.Is(err, jetstream.ErrJetStreamNotEnabled) || errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount) {
			return object.ErrFailed.Errorf("NATS at %s has no JetStream for this account: start nats-server with -js", c.address.Host)
		}
		return err
	})
}

func (c *Cluster) streamName(part string) string {
	return "bond_" + cmp.Or(c.address.Namespace, defaultNamespace) + "_" + part
}

// openStream makes a stream unless it exists. One that does keeps its settings, which an operator
// may have changed.
func (c *Cluster) openStream(ctx context.Context, config jetstream.StreamConfig) (s jetstream.Stream, err error) {
	config.Replicas, config.MaxConsumers = cmp.Or(c.replicas, 3), maxConsumers
	config.Metadata = map[string]string{formatKey: strconv.Itoa(format)}
	err = c.insist(ctx, func(ctx context.Context) (err error) {
		if s, err = c.js.Stream(ctx, config.Name); errors.Is(err, jetstream.ErrStreamNotFound) {
			s, err = c.js.CreateStream(ctx, config)
		}
		switch code := codeOf(err); {
		case code == codeNotClustered && c.replicas == 0:
			config.Replicas = 1
		case code == codeNotClustered:
			return object.ErrBadArgument.Errorf("NATS at %s is a single server, and cannot keep %d replicas", c.address.Host, c.replicas)
		case code == codeNoPeers:
			return fmt.Errorf("no room for %d replicas: start more servers, or set replicas: %w", config.Replicas, err)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot open the stream %s: %w", config.Name, err)
	}
	if found, _ := strconv.Atoi(s.CachedInfo().Config.Metadata[formatKey]); found > format {
		return nil, store.ErrNewer.Errorf("the stream %s has format %d, and this program knows only %d", config.Name, found, format)
	}
	return s, nil
}

// publishIf writes m only if the last message on its subject has that sequence.
func (c *Cluster) publishIf(ctx context.Context, m *nats.Msg, last uint64) (uint64, error) {
	m.Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(last, 10))
	return sequenceOf(c.js.PublishMsg(ctx, m))
}

func sequenceOf(ack *jetstream.PubAck, err error) (uint64, error) {
	if code := codeOf(err); code == jetstream.JSErrCodeStreamWrongLastSequence || code == codeWriteUnderWay {
		return 0, errConflict
	} else if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}
