package facilitation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// maxStatus bounds what a client can have the facilitator remember.
const maxStatus = 4 << 10

// tell notes status reports. It complains of other tells only if they were
// addressed to the facilitator.
func (f *Facilitator) tell(r *object.Request, content kqml.Value, addressed bool) error {
	switch head := content.At(0); {
	case head.Is("module-status"):
		return f.setStatus(inside.Request(r).Link(), kqml.Value{}, content.At(1))
	case head.Is("component-status"):
		if content.Get("who").Kind() != kqml.KindWord {
			return fault.Errorf(object.ErrBadArgument, "component-status needs a name as :who")
		}
		return f.setStatus(inside.Request(r).Link(), content.Get("who"), content.Get("what"))
	case !addressed, head.Is("start-conversation"), head.Is("end-conversation"), content.Is(":ok"):
		return nil
	}
	return fault.Errorf(object.ErrUnknownOperation, "unknown tell: %.80s", cmp.Or(content.At(0), content))
}

// setStatus records the status of who, or of l if who is the zero Value.
func (f *Facilitator) setStatus(l *core.Link, who, status kqml.Value) error {
	if status.IsZero() || len(status.String()) > maxStatus {
		return fault.Errorf(object.ErrBadArgument, "the report needs a status, of %d bytes at most", maxStatus)
	}
	var names []string
	if l != nil {
		names = l.Names()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case who.Is("system"):
		f.systemStatus = status.Clone()
	case who.IsZero() && len(names) == 0:
		return fault.Errorf(object.ErrBadArgument, "register a name before reporting its status")
	case who.IsZero() || slices.ContainsFunc(names, who.Is):
		f.client(l).status = status.Clone()
	}
	return nil
}

func (f *Facilitator) status() kqml.Value {
	agents := f.agents()
	f.mu.RLock()
	defer f.mu.RUnlock()
	report := []kqml.Value{kqml.Word("STATUS")}
	if !f.systemStatus.IsZero() {
		report = append(report, kqml.List(kqml.Word("SYSTEM"), f.systemStatus))
	}
	for _, a := range agents {
		status := kqml.Word("CONNECTED")
		if c := f.clients[a.link]; c != nil {
			status = cmp.Or(c.status, status)
		}
		report = append(report, kqml.List(upper(a.name), status))
	}
	return kqml.List(append(report, kqml.List(kqml.Word(Name), kqml.Word("READY")))...)
}

func (f *Facilitator) request(r *object.Request, content kqml.Value) error {
	switch head := fold.Case(content.At(0).String()); head {
	case "get-status":
		return r.Reply(kqml.NewMessage(kqml.Tell, f.status()))
	case "define-group":
		return f.defineGroup(content)
	case "hide-window", "show-window":
		return nil
	case "dump-registry", "dump-subscriptions":
		_, err := fmt.Fprint(f.config.Output, f.dump(head == "dump-registry"))
		return err
	case "start-module", "chdir", "exit":
		return f.control(r, head, content)
	case "stop-module":
		return fault.Errorf(object.ErrUnknownOperation, "stop-module is not supported: ask the module itself to (exit)")
	case "":
		return fault.Errorf(object.ErrBadArgument, "a request needs a :content such as (get-status)")
	}
	return fault.Errorf(object.ErrUnknownOperation, "unknown request: %.80s", content.At(0))
}

func (f *Facilitator) dump(registry bool) string {
	var lines []string
	if registry {
		for _, a := range f.agents() {
			lines = append(lines, fmt.Sprintf("%q at %s\n", a.name, a.link.Address()))
		}
		return strings.Join(lines, "")
	}
	f.mu.RLock()
	defer f.mu.RUnlock()
	for _, s := range f.subscriptions.here() {
		lines = append(lines, fmt.Sprintf("%q subscribes to %q\n", s.to.Name(), s.pattern))
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

// permitControl returns nil if the sender of r may make the control request head.
func (f *Facilitator) permitControl(r *object.Request, head string) error {
	l := inside.Request(r).Link()
	if f.config.AllowControl || f.describe(l).trusted {
		return nil
	}
	sources := "standard input"
	if head == "exit" && f.config.AllowLoopbackExit {
		if l != nil && transport.IsLoopback(l.Host()) {
			return nil
		}
		sources = "standard input and loopback"
	}
	return fault.Errorf(object.ErrFailed, "%s is obeyed only from %s, unless the facilitator runs with --allow-control", head, sources)
}

// control serves the requests that reach beyond routing.
func (f *Facilitator) control(r *object.Request, head string, content kqml.Value) error {
	if err := f.permitControl(r, head); err != nil {
		// Few modules show the errors that they get, so the operator is told too.
		f.exe.Logger().Warn("a request was refused", "sender", fmt.Sprintf("%.80s", r.Sender()), "error", err)
		return err
	}
	switch head {
	case "start-module":
		return f.startModule(r, content)
	case "chdir":
		if content.Len() != 2 || content.At(1).Kind() == kqml.KindList {
			return fault.Errorf(object.ErrBadArgument, `write (chdir "FOLDER")`)
		}
		return f.log.move(content.At(1).Text())
	}
	code := cmp.Or(content.Get("status"), content.At(1), kqml.Int(0))
	n, ok := code.Int()
	if !ok || n < 0 || n > 255 {
		return fault.Errorf(object.ErrBadArgument, "an exit code is a number from 0 to 255, not %.80s", code)
	}
	if f.config.Exit == nil {
		return fault.Errorf(object.ErrFailed, "this facilitator cannot be told to exit")
	}
	f.config.Exit(int(n))
	return nil
}
