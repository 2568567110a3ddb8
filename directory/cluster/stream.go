package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/object"
)

const (
	// format is that of all that is kept in JetStream. Each stream bears it.
	format    = 1
	formatKey = "bond-format"

	// attemptTimeout is short, since a request to a server that has stopped gets no answer.
	attemptTimeout = 2 * time.Second

	// placementTimeout outlasts the second that servers take to tell each other of room that has come free.
	placementTimeout = 4 * time.Second

	// maxConsumers takes the place of the server's default of 1,000: each executable has one.
	maxConsumers = 200_000
)

// checkServer says what the server lacks.
func (c *Cluster) checkServer(ctx context.Context) error {
	var major, minor int
	version := c.nats.ConnectedServerVersion()
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err == nil && (major < 2 || major == 2 && minor < 12) {
		return fmt.Errorf("NATS at %s is version %s, and Bond needs 2.12 or later", c.address.Host, version)
	}
	return c.retry(ctx, func(ctx context.Context) error {
		_, err := c.js.AccountInfo(ctx)
		if errors.Is(err, jetstream.ErrJetStreamNotEnabled) || errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount) {
			return fault.Errorf(object.ErrFailed, "NATS at %s has no JetStream for this account: start nats-server with -js", c.address.Host)
		}
		return err
	})
}

func (c *Cluster) streamName(part string) string {
	return "bond_" + cmp.Or(c.address.Namespace, defaultNamespace) + "_" + part
}

// openStream makes a stream unless it exists. One that does keeps its settings, which an operator
// may have changed. A new one is no larger than its share of the cluster's room.
func (c *Cluster) openStream(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	config.Replicas = cmp.Or(c.replicas, c.leaseReplicas, 3)
	config.MaxConsumers = maxConsumers
	config.MaxBytes = c.sizeFor(config.Name, config.MaxBytes)
	config.Metadata = maps.Collect(maps.All(config.Metadata))
	config.Metadata[formatKey] = strconv.Itoa(format)
	var s jetstream.Stream
	began := time.Now()
	err := c.retry(ctx, func(ctx context.Context) (err error) {
		s, err = c.js.Stream(ctx, config.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			s, err = c.createStream(ctx, &config)
		}
		// Too few servers may be up, or one may have too little room. Only success tells which.
		mayLackRoom := time.Since(began) > placementTimeout
		for smaller := config; mayLackRoom && codeOf(err) == codeNoPeers && smaller.MaxBytes > smallestStream; {
			smaller.MaxBytes /= 2
			s, err = c.createStream(ctx, &smaller)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot open the stream %s: %w", config.Name, err)
	}
	if found, _ := strconv.Atoi(s.CachedInfo().Config.Metadata[formatKey]); found > format {
		return nil, fault.Errorf(store.ErrNewer, "the stream %s has format %d, and this program knows only %d", config.Name, found, format)
	}
	return s, nil
}

// createStream makes a stream. If the server's refusal shows what it would accept, createStream
// changes config to that, and asks again.
func (c *Cluster) createStream(ctx context.Context, config *jetstream.StreamConfig) (jetstream.Stream, error) {
	s, err := c.js.CreateStream(ctx, *config)
	switch code := codeOf(err); {
	case code == codeNotClustered && c.replicas == 0:
		config.Replicas = 1
	case code == codeNotClustered:
		return nil, fault.Errorf(object.ErrBadArgument, "NATS at %s is a single server, and cannot keep %d replicas", c.address.Host, c.replicas)
	case code == codeTooManyConsumers && config.MaxConsumers > 0:
		config.MaxConsumers = -1 // The account's lower limit then applies.
	case code == codeSizeRequired && config.MaxBytes <= 0:
		config.MaxBytes = smallestStream
	case isTooLarge(err) && config.MaxBytes > smallestStream:
		config.MaxBytes = max(config.MaxBytes/2, smallestStream)
	case code == codeNoPeers:
		return nil, fmt.Errorf("no room for %d replicas: start more servers, or set replicas: %w", config.Replicas, err)
	default:
		return s, err
	}
	return c.createStream(ctx, config)
}

// publishIf writes m only if the last message on its subject has that sequence.
func (c *Cluster) publishIf(ctx context.Context, m *nats.Msg, last uint64) (uint64, error) {
	m.Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(last, 10))
	return sequenceOf(c.js.PublishMsg(ctx, m))
}

func sequenceOf(ack *jetstream.PubAck, err error) (uint64, error) {
	if code := codeOf(err); code == jetstream.JSErrCodeStreamWrongLastSequence || code == codeWriteUnderWay {
		return 0, errConflict
	}
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}
