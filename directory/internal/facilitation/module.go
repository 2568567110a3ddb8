package facilitation

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/bondkqml/bond/internal/base/child"
	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A module is what (start-module ...) asks for.
type module struct {
	name    string
	cmd     *exec.Cmd
	cleanUp func()
}

// launchTime is how long a module counts as starting. A JVM takes seconds to find
// that it lacks a class, and the requests after this one cannot wait for that.
const launchTime = 30 * time.Second

// startModule serves r. If the module fails while it is starting, r gets the error then.
func (f *Facilitator) startModule(r *object.Request, spec kqml.Value) error {
	m, err := f.parseModule(spec)
	if err != nil {
		return err
	}
	m.cmd.Stdout = f.config.Output
	m.cmd.Stderr = f.config.Output
	var link *core.Link
	if spec.Get("class").IsZero() && !isFalse(spec.Get("connect")) {
		var childEnds []*os.File
		link, childEnds, err = f.connectModule(m, spec)
		for _, end := range childEnds {
			defer end.Close()
		}
	}
	var process *child.Process
	if err == nil {
		process, err = child.Start(m.cmd)
	}
	if err != nil {
		m.cleanUp()
		if link != nil {
			link.Close()
		}
		return fmt.Errorf("cannot start %s: %w", m.name, err)
	}
	fail := f.lateFailure(r)
	f.exe.Go(func(ctx context.Context) {
		defer m.cleanUp()
		f.superviseModule(ctx, m.name, process, fail)
	})
	return nil
}

// superviseModule reports the failure of a module, or stops it when ctx ends.
func (f *Facilitator) superviseModule(ctx context.Context, name string, process *child.Process, fail func(*object.Error)) {
	started := time.Now()
	select {
	case <-ctx.Done():
		process.Stop()
		return
	case <-process.Done():
	}
	err := process.Wait()
	if err == nil {
		return
	}
	f.exe.Logger().Warn("a module has failed", "module", name, "error", err)
	if time.Since(started) < launchTime {
		comment := fmt.Sprintf("cannot start %s: %v; what it printed is in the facilitator's output", name, err)
		fail(&object.Error{Code: object.ErrFailed, Comment: comment})
	}
}

// lateFailure returns a function that answers r with an error after its turn. A start
// script's standard input has ended by then, and its link with it, so the console gets
// the error directly.
func (f *Facilitator) lateFailure(r *object.Request) func(*object.Error) {
	console := f.describe(inside.Request(r).Link()).console
	return func(reason *object.Error) {
		if console == nil || inside.Request(r).Link().Context().Err() == nil {
			r.Fail(reason)
			return
		}
		m := kqml.NewMessage(kqml.Error, kqml.Value{})
		m = m.With(kqml.Sender, kqml.Word(Name))
		m = m.With(kqml.Receiver, r.Sender())
		m = m.With(kqml.InReplyTo, r.Label())
		for key, value := range reason.Message().Params() {
			m = m.With(key, value)
		}
		_ = kqml.NewWriter(console).Write(m) // The logger has the failure too.
	}
}

func isFalse(v kqml.Value) bool { return v.Is("nil") || v.Is("false") || v.Is("no") || v.Is("0") }

func (f *Facilitator) parseModule(spec kqml.Value) (*module, error) {
	name := spec.Get(kqml.Name)
	program := spec.Get("exec")
	class := spec.Get("class")
	argv, badArgv := texts(spec, "argv")
	envp, badEnvp := texts(spec, "envp")
	switch {
	case name.Kind() != kqml.KindWord:
		return nil, fault.Errorf(object.ErrBadArgument, "start-module needs a word as its :name")
	case program.IsZero() && class.IsZero():
		return nil, fault.Errorf(object.ErrBadArgument, "start-module needs :exec or :class")
	case badArgv != nil || badEnvp != nil:
		return nil, errors.Join(badArgv, badEnvp)
	}
	m := &module{name: name.Clone().String(), cleanUp: func() {}}
	if class.IsZero() {
		m.cmd = exec.Command(program.Text(), argv...)
	} else if err := m.runClass(class.Text(), spec.Get("urlclasspath"), argv); err != nil {
		return nil, err
	}
	if envp != nil {
		m.cmd.Env = envp
	}
	return m, nil
}

// texts returns the elements of a list parameter.
func texts(spec kqml.Value, key string) (all []string, err error) {
	list := spec.Get(key)
	if !list.IsZero() && !list.Is("nil") && list.Kind() != kqml.KindList {
		return nil, fault.Errorf(object.ErrBadArgument, "the :%s of start-module must be a list", key)
	}
	for item := range list.Items() {
		all = append(all, item.Text())
	}
	return all, nil
}

// connectModule makes a client of the module's standard input and output. The
// caller closes the child's ends of the pipes once the child has its own copies.
func (f *Facilitator) connectModule(m *module, spec kqml.Value) (*core.Link, []*os.File, error) {
	childIn, in, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	out, childOut, err := os.Pipe()
	if err != nil {
		return nil, []*os.File{childIn, in}, err
	}
	m.cmd.Stdin = childIn
	m.cmd.Stdout = childOut
	link, err := f.attach(m.name, pipes{out, in}, func(l *core.Link) error {
		if isFalse(spec.Get("register")) {
			return nil
		}
		if err := fault.From(l.Register(m.name)); err != nil {
			return err
		}
		return f.joinGroups(party{l, fold.Case(m.name)}, inside.ShadowOn(l, ""), spec.Get("group"))
	})
	return link, []*os.File{childIn, childOut}, err
}

type pipes struct {
	io.ReadCloser
	io.WriteCloser
}

func (p pipes) CloseWrite() error { return p.WriteCloser.Close() }

func (p pipes) Close() error {
	_ = p.CloseWrite() // It may be closed already.
	return p.ReadCloser.Close()
}
