package facilitator

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/bondkqml/bond/internal/child"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A module is what (start-module ...) asks for.
type module struct {
	name    string
	cmd     *exec.Cmd
	cleanUp func()
}

func (f *Facilitator) startModule(spec kqml.Value) error {
	m, err := f.parseModule(spec)
	if err != nil {
		return err
	}
	m.cmd.Stdout, m.cmd.Stderr = f.config.Output, f.config.Output
	var link *object.Link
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
		if m.cleanUp(); link != nil {
			link.Close()
		}
		return fmt.Errorf("cannot start %s: %w", m.name, err)
	}
	f.exe.Go(func(ctx context.Context) {
		defer m.cleanUp()
		select {
		case <-ctx.Done():
			process.Stop()
		case <-process.Done():
			if err := process.Wait(); err != nil {
				f.exe.Logger().Warn("a module has failed", "module", m.name, "error", err)
			}
		}
	})
	return nil
}

func isFalse(v kqml.Value) bool { return v.Is("nil") || v.Is("false") || v.Is("no") || v.Is("0") }

func (f *Facilitator) parseModule(spec kqml.Value) (*module, error) {
	name, program, class := spec.Get(kqml.Name), spec.Get("exec"), spec.Get("class")
	argv, badArgv := texts(spec, "argv")
	envp, badEnvp := texts(spec, "envp")
	switch {
	case name.Kind() != kqml.KindWord:
		return nil, object.ErrBadArgument.Errorf("start-module needs a word as its :name")
	case program.IsZero() && class.IsZero():
		return nil, object.ErrBadArgument.Errorf("start-module needs :exec or :class")
	case badArgv != nil || badEnvp != nil:
		return nil, errors.Join(badArgv, badEnvp)
	}
	m := &module{name: name.Clone().String(), cleanUp: func() {}}
	if class.IsZero() {
		m.cmd = exec.Command(program.Text(), argv...)
	} else if err := m.runClass(class.Text(), spec.Get("urlclasspath"), argv); err != nil {
		return nil, err
	}
	m.cmd.Env = envp
	return m, nil
}

// texts returns the elements of a list parameter.
func texts(spec kqml.Value, key string) (all []string, err error) {
	list := spec.Get(key)
	if !list.IsZero() && !list.Is("nil") && list.Kind() != kqml.KindList {
		return nil, object.ErrBadArgument.Errorf("the :%s of start-module must be a list", key)
	}
	for item := range list.Items() {
		all = append(all, item.Text())
	}
	return all, nil
}

// connectModule makes a client of the module's standard input and output. The
// caller closes the child's ends of the pipes once the child has its own copies.
func (f *Facilitator) connectModule(m *module, spec kqml.Value) (*object.Link, []*os.File, error) {
	childIn, in, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	out, childOut, err := os.Pipe()
	if err != nil {
		return nil, []*os.File{childIn, in}, err
	}
	m.cmd.Stdin, m.cmd.Stdout = childIn, childOut
	link, err := f.attach(m.name, pipes{out, in}, func(l *object.Link) error {
		if isFalse(spec.Get("register")) {
			return nil
		}
		if err := l.Register(m.name); err != nil {
			return err
		}
		return f.joinGroups(party{l, fold(m.name)}, l.Shadow(""), spec.Get("group"))
	})
	return link, []*os.File{childIn, childOut}, err
}

type pipes struct {
	io.ReadCloser
	io.WriteCloser
}

func (p pipes) CloseWrite() error { return p.WriteCloser.Close() }

func (p pipes) Close() error {
	_ = p.CloseWrite() // it may be closed already
	return p.ReadCloser.Close()
}

//go:embed RunModule.java
var runModule []byte

// runClass prepares a JVM. TRIPS constructs and runs a module itself, so one
// need not have a main method; RunModule does the same, but takes a JDK.
func (m *module) runClass(class string, urls kqml.Value, argv []string) error {
	if strings.HasPrefix(class, "-") || strings.HasPrefix(class, "@") {
		return object.ErrBadArgument.Errorf("%.80s is not the name of a class", class)
	}
	path, err := classPath(urls)
	if err != nil {
		return err
	}
	args := []string{"-Dfile.encoding=UTF-8", "-cp", path}
	if hasCompiler() {
		dir, err := os.MkdirTemp("", "bond-module")
		if err != nil {
			return err
		}
		m.cleanUp = func() { _ = os.RemoveAll(dir) }
		source := filepath.Join(dir, "RunModule.java")
		if err := os.WriteFile(source, runModule, 0o600); err != nil {
			m.cleanUp()
			return err
		}
		args = append(args, source)
	}
	m.cmd = exec.Command("java", append(append(args, class), argv...)...)
	return nil
}

func hasCompiler() bool {
	java, _ := exec.LookPath("java")
	java, _ = filepath.EvalSymlinks(java)
	_, err := exec.LookPath(filepath.Join(filepath.Dir(java), "javac"))
	return err == nil
}

// classPath takes one path or file URL, or a list of them, and adds $CLASSPATH.
func classPath(urls kqml.Value) (string, error) {
	if urls.Kind() != kqml.KindList && !urls.IsZero() {
		urls = kqml.List(urls)
	}
	var paths []string
	for item := range urls.Items() {
		path := item.Text()
		if strings.Contains(path, "://") || strings.HasPrefix(path, "file:") {
			u, err := url.Parse(path)
			if err != nil || u.Scheme != "file" {
				return "", object.ErrBadArgument.Errorf("%.200s in :urlclasspath is neither a path nor a file URL", path)
			}
			path = u.Path
		}
		paths = append(paths, path)
	}
	if inherited := os.Getenv("CLASSPATH"); inherited != "" {
		paths = append(paths, inherited)
	} else if len(paths) == 0 {
		return ".", nil
	}
	return strings.Join(paths, string(os.PathListSeparator)), nil
}
