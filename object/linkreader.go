package object

import (
	"errors"
	"io"

	"github.com/bondkqml/bond/internal/observe"
	"github.com/bondkqml/bond/internal/transport"
	"github.com/bondkqml/bond/kqml"
)

const batchJobs = 128

// A linkReader is the state of the goroutine that reads a link.
type linkReader struct {
	*Link
	in        io.Reader
	messages  *kqml.Reader
	buffered  int // what the kqml.Reader has from the budget
	trickle   trickle
	started   bool
	streaming bool // more bytes are probably waiting, so handlers had better run beside the reader

	batch      []*job // handed to the scheduler together
	batchBytes int
	unpaced    int
	uncounted  int64 // messages not yet in messagesIn

	last   destination
	detour *Object
	spare  []Request
}

func newLinkReader(l *Link) *linkReader {
	r := &linkReader{Link: l, in: transport.RefuseWeb(l.conn)}
	r.messages = kqml.NewReader(r)
	r.messages.MaxSize, r.messages.MaxDepth = l.exe.limits.MessageSize, l.exe.limits.Nesting
	r.messages.Reserve = func(n int) error {
		if r.buffered+n <= allowance {
			l.exe.memory.force(n)
		} else if !l.exe.memory.reserve(n) {
			return l.exe.memory.refusal()
		}
		if r.buffered += n; n > allowance {
			l.exe.memory.allocating(r.buffered)
		}
		return nil
	}
	return r
}

// run reads until the stream ends, or until this goroutine is stuck in a handler
// and another has taken over.
func (r *linkReader) run() {
	self, relieve := new(worker), func() { go r.run() }
	for {
		m, err := r.messages.Read()
		if err == nil {
			if r.receive(m); r.refused.Load() >= refusalsPerPause {
				r.backOff()
			}
		} else if err == errLull { //nolint:errorlint // our own, and never wrapped
			if jobs, backlog := r.takeBatch(); !r.exe.scheduler.offerAndServe(jobs, backlog, self, relieve) {
				return
			}
		} else if fault, ok := errors.AsType[*kqml.SyntaxError](err); ok {
			r.malformed(fault)
		} else if !errors.Is(err, transport.ErrFrameEnd) {
			r.flush()
			r.exe.memory.release(r.buffered)
			r.endReading(err)
			return
		}
	}
}

// errLull takes control out of the kqml.Reader before any handler runs, so that
// another goroutine can go on with it.
var errLull = errors.New("the messages in hand are used up")

// Read is called when the messages in hand are used up. It is where the link
// waits, for its handlers and for its own replies to leave.
func (r *linkReader) Read(p []byte) (int, error) {
	if r.uncounted > 0 {
		r.messagesIn.Add(r.uncounted)
		r.uncounted, r.trickle.arrived, r.trickle.waited = 0, 0, 0
	}
	if len(r.batch) > 0 && !r.streaming {
		return 0, errLull
	}
	r.flush()
	if r.pace(); r.streaming {
		r.giveWay()
	}
	if limit := r.exe.limits.Queue; r.Peer() == "" {
		r.out.awaitRoom(limit)
	} else {
		// Two peers that both stopped reading would wait for each other. Only
		// failures can fill a queue this far.
		r.out.awaitRoom(3*limit + r.exe.limits.MessageSize)
	}
	r.peer.reads.Add(1)
	defer r.peer.reads.Add(1)
	n, err := r.readBytes(p)
	r.bytesIn.Add(int64(n))
	if r.streaming = n == len(p); !r.streaming {
		r.spare = nil
	}
	return n, err
}

func (r *linkReader) receive(m kqml.Message) {
	var env envelope
	receiver := env.openRead(m, r.messages)
	first := !r.started
	r.started = true
	if env.verb == verbOther && receiver.IsZero() && r.peerTalk(m, first) {
		return
	}
	if first && r.dialled && env.inReplyTo.IsZero() && (env.verb == verbDeny && r.exe.guard != nil || m.Get(kqml.Code).Is(transport.NeedsTLS)) { // a refusal of the greeting
		r.abort(ErrorOf(m))
		return
	}
	if env.verb == verbError && m.Get(kqml.Code).Is(string(ErrUnknownReceiver)) {
		r.misses.Add(1)
	}
	by := r
	if !env.sender.IsZero() && r.Peer() == "" && r.signature.Load() == nil {
		if owner := r.adopter(env.sender); owner != nil {
			by = &linkReader{Link: owner}
			defer by.flush()
		}
	}
	if r.exe.tapped() {
		r.exe.report(Traffic{Link: by.Link, Kind: Received, Message: m})
	}
	r.uncounted++
	r.exe.trace(observe.In, by.Link, m)
	by.deliver(&env, receiver)
}

// newRequest allocates in bulk during a burst. That suits only requests that no
// handler can keep, as one would hold on to all the others.
func (r *linkReader) newRequest(o *Object, env *envelope) *Request {
	if !r.streaming || env.verb != verbTell || o.class.fallback != nil || o.class.router != nil {
		return newRequest(o, r.Link, env)
	}
	if len(r.spare) == 0 {
		r.spare = make([]Request, 32)
	}
	request := &r.spare[0]
	r.spare = r.spare[1:]
	request.init(o, r.Link, env)
	return request
}

// owe notes that the link should stay open until the request has its answer.
func (l *Link) owe(r *Request) {
	if r.verb.isDemand() && r.wantsReply() {
		r.job.flags.Or(jobOwed)
		l.owed.Add(1)
	}
}

func (r *linkReader) queue(request *Request) {
	if request.job.object != r.detour {
		r.owe(request)
	}
	r.batchBytes += int(request.job.size)
	if r.batch = append(r.batch, &request.job); len(r.batch) == batchJobs || r.batchBytes > r.paceMark()/2 {
		r.flush()
		r.pace()
	}
}

func (r *linkReader) flush() {
	if len(r.batch) > 0 {
		jobs, backlog := r.takeBatch()
		r.exe.scheduler.offer(jobs, backlog)
		clear(jobs)
	}
}

// takeBatch returns the batch, and what the link had in queues before it.
func (r *linkReader) takeBatch() (jobs []*job, backlog int) {
	jobs, backlog = r.batch, int(r.backlog.Add(int64(r.batchBytes)))-r.batchBytes
	r.batch, r.unpaced, r.batchBytes = r.batch[:0], r.unpaced+r.batchBytes, 0
	return jobs, backlog
}

// malformed answers text that is not a message. If it was meant as a reply, its
// slot fails now instead of at its deadline.
func (r *linkReader) malformed(fault *kqml.SyntaxError) {
	r.flush()
	r.started = true
	code, _ := errors.AsType[Code](fault)
	if errors.Is(fault, kqml.ErrTooLarge) || errors.Is(fault, kqml.ErrTooDeep) {
		code = ErrLimit
	} else if code == "" {
		code = ErrMalformed
	}
	reason := code.errorf("line %d, column %d: %v", fault.Line, fault.Column, fault.Err)
	r.exe.report(Traffic{Link: r.Link, Kind: Malformed, Err: reason})
	var head envelope
	receiver := head.open(fault.Partial)
	if id, ours := parseLabel(head.inReplyTo); ours && !head.verb.steers() {
		r.exe.waiting.deliver(r.Link, id, answer{err: code.errorf("the reply could not be read: %v", fault.Err)})
	}
	r.exe.refuse(r.Link, &envelope{sender: head.sender, label: head.label}, receiver, reason)
}
