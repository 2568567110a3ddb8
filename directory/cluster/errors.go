package cluster

import (
	"errors"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/object"
)

// This file turns JetStream's errors into Bond's. A request can fail in three ways: JetStream is
// full, it refuses for another reason, or it gives no answer for the time being.

// These are JetStream's codes that nats.go has no name for.
const (
	codeAccountFull      jetstream.ErrorCode = 10002
	codeIncomplete       jetstream.ErrorCode = 10004
	codeNoPeers          jetstream.ErrorCode = 10005
	codeNotAssigned      jetstream.ErrorCode = 10007
	codeUnavailable      jetstream.ErrorCode = 10008
	codeNotLeader        jetstream.ErrorCode = 10009
	codeServerFull       jetstream.ErrorCode = 10023
	codeTooManyConsumers jetstream.ErrorCode = 10026
	codeNoAccount        jetstream.ErrorCode = 10035
	codeCannotReserve    jetstream.ErrorCode = 10047
	codeNotClustered     jetstream.ErrorCode = 10074
	codeStoreFailed      jetstream.ErrorCode = 10077
	codeSizeRequired     jetstream.ErrorCode = 10113
	codeStreamOffline    jetstream.ErrorCode = 10118
	codeConsumerOffline  jetstream.ErrorCode = 10119
	codeStreamTooLarge   jetstream.ErrorCode = 10122
	codeSubjectNotReady  jetstream.ErrorCode = 10163
	codeWriteUnderWay    jetstream.ErrorCode = 10164
	codeTooManyRequests  jetstream.ErrorCode = 10167
	codeBatchIncomplete  jetstream.ErrorCode = 10176
	codeTooManyBatches   jetstream.ErrorCode = 10210
)

var (
	fullCodes = []jetstream.ErrorCode{codeAccountFull, codeServerFull, codeCannotReserve, codeStoreFailed}

	// passingCodes are the answers of servers that are starting, stopping, electing or busy, and
	// those that another client's request can cause.
	passingCodes = []jetstream.ErrorCode{
		codeIncomplete, codeNoPeers, codeNotAssigned, codeUnavailable, codeNotLeader, codeNoAccount,
		codeStreamOffline, codeConsumerOffline, codeSubjectNotReady, codeWriteUnderWay,
		codeTooManyRequests, codeBatchIncomplete, codeTooManyBatches,
		jetstream.JSErrCodeJetStreamNotEnabled, jetstream.JSErrCodeStreamNotFound,
		jetstream.JSErrCodeStreamNameInUse, jetstream.JSErrCodeStreamWrongLastSequence,
		jetstream.JSErrCodeConsumerNotFound, jetstream.JSErrCodeMessageNotFound,
	}
)

var (
	// errConflict says that something else was written first. errAgain is for any other reason
	// to start over.
	errConflict = errors.New("another write came first")
	errAgain    = errors.New("the server is behind")
)

// codeOf returns 0 unless err is an answer of JetStream's.
func codeOf(err error) jetstream.ErrorCode {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.ErrorCode
	}
	return 0
}

// isTooLarge reports whether the server has refused a stream's max_bytes.
func isTooLarge(err error) bool {
	return codeOf(err) == codeCannotReserve || codeOf(err) == codeStreamTooLarge
}

// refusalOf returns Bond's error for a refusal by JetStream, with the server's words in it:
// [store.ErrFull] for a lack of room, and otherwise [object.ErrFailed]. It returns nil if err is no
// refusal, so that the request is worth repeating.
func refusalOf(err error) error {
	api, answered := errors.AsType[*jetstream.APIError](err)
	switch {
	case !answered || slices.Contains(passingCodes, api.ErrorCode):
		return nil
	case slices.Contains(fullCodes, api.ErrorCode):
		return fault.Errorf(store.ErrFull, "JetStream is full: %s (code %d)", api.Description, api.ErrorCode)
	}
	return fault.Errorf(object.ErrFailed, "JetStream refuses: %s (code %d)", api.Description, api.ErrorCode)
}

func (c *conn) errUnreachable() error {
	return fault.Errorf(object.ErrUnreachable, "cannot reach NATS at %s", c.address.Host)
}
