package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// This file lists a bucket's keys from the server's index of subjects. That reads no values, needs
// no consumer, and costs the server time only for the keys that match. A key that has been erased
// is listed for as long as its marker lasts.

const (
	// fewKeys is how many keys are worth fetching in one answer.
	fewKeys = 4096

	// briefMarkerLife is the shortest life that the server allows. It is for keys that nobody watches.
	briefMarkerLife = time.Second

	listTimeout = 3 * attemptTimeout

	hexDigits = "0123456789abcdef"
)

// keysFrom makes one attempt to list the keys that match a filter, in order, from an offset on. The
// server gives up to 100,000 at a time. The total counts all that match.
func (b *bucket) keysFrom(ctx context.Context, filter string, offset int) (keys []string, total int, err error) {
	// nats.go can only fetch all the pages at once, and cannot count without fetching.
	request, err := json.Marshal(map[string]any{"subjects_filter": b.prefix + filter, "offset": offset})
	if err != nil {
		return nil, 0, err
	}
	m, err := b.c.nats.RequestWithContext(ctx, jetstream.DefaultAPIPrefix+"STREAM.INFO."+b.name, request)
	if err != nil {
		return nil, 0, err
	}
	var answer struct {
		jetstream.StreamInfo
		Total int                 `json:"total"`
		Error *jetstream.APIError `json:"error"`
	}
	if err := json.Unmarshal(m.Data, &answer); err != nil {
		return nil, 0, err
	}
	if answer.Error != nil {
		b.observe(0, answer.Error)
		return nil, 0, answer.Error
	}
	if lacksLeader(&answer.StreamInfo) {
		return nil, 0, errAgain
	}
	for subject := range answer.State.Subjects {
		keys = append(keys, strings.TrimPrefix(subject, b.prefix))
	}
	slices.Sort(keys)
	return keys, answer.Total, nil
}

// eachPage calls f with all the keys that match a filter, a page at a time. It may repeat some.
func (b *bucket) eachPage(ctx context.Context, filter string, f func(keys []string) error) error {
	for offset := 0; ; {
		var keys []string
		var total int
		// The server sorts all the keys for each page, which can take longer than one attempt may.
		list := func(ctx context.Context) (err error) {
			keys, total, err = b.keysFrom(ctx, filter, offset)
			return err
		}
		err := b.c.within(ctx, func(ctx context.Context) error { return b.c.retryEach(ctx, listTimeout, list) })
		if err != nil {
			return err
		}
		if err := f(keys); err != nil {
			return err
		}
		if len(keys) == 0 || offset+len(keys) >= total {
			return nil
		}
		// The pages overlap, because later keys move forward when earlier ones expire.
		offset += len(keys) - len(keys)/10
	}
}

// eachUnder is like eachPage, for the keys under a prefix that ends in a dot. The next so many parts
// of those keys are single hexadecimal digits, by which it splits a large set into small pages.
func (b *bucket) eachUnder(ctx context.Context, prefix string, digits int, f func(keys []string) error) error {
	if digits == 0 {
		return b.eachPage(ctx, prefix+">", f)
	}
	var total int
	err := tryOnce(ctx, func(ctx context.Context) (err error) {
		_, total, err = b.keysFrom(ctx, prefix+">", math.MaxInt32)
		return err
	})
	if err == nil && total == 0 {
		return nil
	}
	// A count that takes too long is most likely a large one.
	isLarge := total > fewKeys || errors.Is(err, context.DeadlineExceeded)
	if !isLarge {
		return b.eachPage(ctx, prefix+">", f)
	}
	for _, digit := range hexDigits {
		if err := b.eachUnder(ctx, prefix+string(digit)+".", digits-1, f); err != nil {
			return err
		}
	}
	return nil
}

// overwrite makes one attempt to write a key whatever it holds. A nil value erases the key, which
// soon leaves the lists too.
func (b *bucket) overwrite(ctx context.Context, key string, value []byte) error {
	var life time.Duration
	if value == nil {
		life = briefMarkerLife
	}
	written, err := sequenceOf(b.c.js.PublishMsg(ctx, b.message(key, value, life)))
	b.observe(written, err)
	return err
}

// message returns what writes a value, or erases the key if that is nil.
func (b *bucket) message(key string, value []byte, life time.Duration) *nats.Msg {
	m := &nats.Msg{Subject: b.prefix + key, Header: nats.Header{}, Data: value}
	if value == nil {
		m.Header.Set(operationHeader, "DEL")
	}
	if life != 0 {
		m.Header.Set(jetstream.MsgTTLHeader, life.String())
	}
	return m
}
