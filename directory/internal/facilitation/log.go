package facilitation

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/monitorwire/tripslog"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/object"
)

// A trafficLog writes an executable's traffic to facilitator.log.
type trafficLog struct {
	logger *slog.Logger

	mu       sync.Mutex
	out      *tripslog.Writer // This is nil if there is no log.
	nameless map[*core.Link]string
	count    int
	failing  bool
}

func (t *trafficLog) start(exe *object.Executable, dir string) (err error) {
	if t.out, err = tripslog.Create(dir); err != nil {
		return fmt.Errorf("cannot write the log: %w", err)
	}
	t.logger = exe.Logger()
	t.nameless = map[*core.Link]string{}
	stop := inside.Executable(exe).Monitor().Tap(t.record)
	exe.Go(func(ctx context.Context) {
		<-ctx.Done()
		stop()
		t.mu.Lock()
		defer t.mu.Unlock()
		t.note(t.out.Close())
		t.out = nil
	})
	return nil
}

// move goes on in a new log. If that cannot be made, the old one stays.
func (t *trafficLog) move(dir string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.out == nil {
		return nil
	}
	next, err := t.out.Move(dir)
	if err != nil {
		return fmt.Errorf("cannot move the log: %w", err)
	}
	t.out = next
	return nil
}

func (t *trafficLog) record(traffic core.Traffic) {
	names := traffic.Link.Names()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.out == nil {
		return
	}
	who := t.nameOf(traffic.Link, names)
	switch traffic.Kind {
	case core.Received:
		t.note(t.out.Received(who, traffic.Message.String()))
	case core.Sent:
		t.note(t.out.Sent(who, traffic.Message.String()))
	case core.Malformed:
		t.note(t.out.Malformed(who, traffic.Err))
	case core.Broken:
		t.note(t.out.Exited(who))
		delete(t.nameless, traffic.Link)
	}
}

func (t *trafficLog) nameOf(l *core.Link, names []string) string {
	switch {
	case len(names) > 0:
		return strings.ToUpper(names[0])
	case l.Peer() != "" || l.Host() == "":
		return cmp.Or(strings.ToUpper(l.Peer()), l.Address())
	case t.nameless[l] == "" && l.Context().Err() != nil:
		return "SocketClient"
	case t.nameless[l] == "":
		t.count++
		t.nameless[l] = fmt.Sprint("SocketClient-", t.count)
	}
	return t.nameless[l]
}

// note reports the first of a run of failures. Routing goes on regardless.
func (t *trafficLog) note(err error) {
	if err != nil && !t.failing {
		t.logger.Error("cannot write "+tripslog.FileName, "error", err)
	}
	t.failing = err != nil
}
