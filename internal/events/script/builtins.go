package script

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.starlark.net/lib/math"
	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/kqml"
)

// This file is all that a script is offered.

const (
	maxQuestions = 1000
	maxResult    = 4 << 20
)

var predeclared = starlark.StringDict{
	"math": math.Module,
	"word": builtin("word", func(args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
		var text string
		err := unpack("word", args, kwargs, &text)
		return word(text), err
	}),
}

type function func(args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error)

func builtin(name string, f function) *starlark.Builtin {
	return starlark.NewBuiltin(name, func(_ *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
		v, err := f(args, kwargs)
		_, isNamed := errors.AsType[argumentError](err)
		if err != nil && !isNamed {
			err = fmt.Errorf("%s: %w", name, err)
		}
		return v, err
	})
}

// An argumentError comes from Starlark, which has put the function's name in it already.
type argumentError struct{ error }

// unpack reads a call's arguments into targets. They must all be given, and by position.
func unpack(name string, args starlark.Tuple, kwargs []starlark.Tuple, targets ...any) error {
	if err := starlark.UnpackPositionalArgs(name, args, kwargs, len(targets), targets...); err != nil {
		return argumentError{err}
	}
	return nil
}

// A run is a job in progress, in a worker.
type run struct {
	Job
	limits Limits
	host   func(verb string, content kqml.Value) (kqml.Value, error)

	beliefs   starlark.Value
	result    Result
	bytes     int // bytes is the size of the result.
	questions int
}

func stringList(all []string) starlark.Value {
	list := make([]starlark.Value, len(all))
	for i, s := range all {
		list[i] = starlark.String(s)
	}
	return starlark.NewList(list)
}

// arguments returns those of the hook: the agvent, and where it is.
func (r *run) arguments() starlark.Tuple {
	r.beliefs = fieldsOf(r.Beliefs)
	items := slices.Collect(r.Content.Items())
	agvent := starlarkstruct.FromStringDict(word("agvent"), starlark.StringDict{
		"type":       starlark.String(fold.Case(r.Content.At(0).String())),
		"attributes": frozen(fieldsOf(kqml.List(items[min(1, len(items)):]...))),
		"goals":      frozen(fieldsOf(r.Goals)),
		"sealed":     frozen(fromKQML(r.Sealed)),
		"path":       frozen(stringList(r.Path)),
		"beliefs":    r.beliefs,
		"clone":      builtin("clone", r.clone),
		"report":     builtin("report", r.report),
	})
	if r.Hook == OnServer {
		place := starlark.StringDict{"name": starlark.String(r.Server), AskMatching: builtin(AskMatching, r.matching)}
		for _, name := range []string{AskSubscriptions, AskNeighbors, AskRoutes, AskTypes} {
			place[name] = builtin(name, func(args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
				if err := unpack(name, args, kwargs); err != nil {
					return nil, err
				}
				return r.ask(name, kqml.List())
			})
		}
		return starlark.Tuple{agvent, starlarkstruct.FromStringDict(word("server"), place)}
	}
	return starlark.Tuple{agvent, starlarkstruct.FromStringDict(word("subscriber"), starlark.StringDict{
		"client":  starlark.String(r.Client),
		"server":  starlark.String(r.Server),
		"opened":  stringList(r.Opened),
		"ask":     builtin("ask", r.say(kqml.AskOne)),
		"achieve": builtin("achieve", r.say(kqml.Achieve)),
		"tell":    builtin("tell", r.say(kqml.Tell)),
		"deliver": builtin("deliver", r.deliver),
	})}
}

func frozen(v starlark.Value) starlark.Value {
	v.Freeze()
	return v
}

func (r *run) ask(verb string, content kqml.Value) (starlark.Value, error) {
	r.questions++
	if r.questions > maxQuestions {
		return nil, limitFault("too many questions: the limit for one run is %d", maxQuestions)
	}
	v, err := r.host(verb, content)
	return fromKQML(v), err
}

// matching takes attributes to suppose, in place of the agvent's own.
func (r *run) matching(args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	if len(args) > 0 {
		return nil, errors.New("it takes only keyword arguments")
	}
	supposed, err := contentOf(starlark.Tuple{starlark.String("supposed")}, kwargs, r.limits.Size)
	if err != nil {
		return nil, err
	}
	event, _ := r.Content.Message() // The content is an event, so this cannot fail.
	for key, value := range supposed.Params() {
		if literal := strings.ReplaceAll(key, "-", "_"); event.Get(key).IsZero() && !event.Get(literal).IsZero() {
			key = literal
		}
		event = event.With(key, value)
	}
	return r.ask(AskMatching, event.Value())
}

func (r *run) say(verb string) function {
	return func(args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
		content, err := contentOf(args, kwargs, r.limits.Size)
		if err != nil {
			return nil, err
		}
		return r.ask(verb, content)
	}
}

func (r *run) clone(args starlark.Tuple, kwargs []starlark.Tuple) (_ starlark.Value, err error) {
	var target starlark.Value
	if err := unpack("clone", args, kwargs, &target); err != nil {
		return nil, err
	}
	var c Clone
	switch target := target.(type) {
	case starlark.String:
		c.Server = fold.Case(string(target))
	case *starlark.Dict:
		c.Client = stringIn(target, "client")
		if c.Client != "" {
			c.Server = stringIn(target, "server")
		}
	}
	if c.Server == "" || len(c.Server)+len(c.Client) > 512 {
		return nil, errors.New("a target is a server's name, or a subscription")
	}
	if c.Beliefs, err = r.currentBeliefs(); err != nil {
		return nil, err
	}
	r.result.Clones = append(r.result.Clones, c)
	return starlark.None, r.count(c.Beliefs, len(r.result.Clones), "clones")
}

func (r *run) currentBeliefs() (kqml.Value, error) {
	if starlark.Len(r.beliefs) == 0 {
		return kqml.Value{}, nil
	}
	return toKQML(r.beliefs, r.limits.Size)
}

func stringIn(d *starlark.Dict, key string) string {
	v, _, _ := d.Get(starlark.String(key))
	s, _ := v.(starlark.String)
	return strings.ToValidUTF8(string(s), "?")
}

func (r *run) report(args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	content, err := contentOf(args, kwargs, r.limits.Size)
	if err == nil {
		err = r.count(content, len(r.result.Reports)+1, "reports")
	}
	if err == nil {
		r.result.Reports = append(r.result.Reports, content)
	}
	return starlark.None, err
}

func (r *run) deliver(args starlark.Tuple, kwargs []starlark.Tuple) (_ starlark.Value, err error) {
	content := r.Content
	if len(args)+len(kwargs) > 0 {
		if content, err = contentOf(args, kwargs, r.limits.Size); err != nil {
			return nil, err
		}
	}
	// A subscriber's ticket counts whole agvents.
	if !r.result.Delivery.IsZero() {
		return nil, errors.New("a clone delivers only once")
	}
	r.result.Delivery = content
	return starlark.None, nil
}

// count takes note of the nth of some things in the result.
func (r *run) count(v kqml.Value, nth int, things string) error {
	if nth > r.limits.Clones {
		return limitFault("too many %s: the limit is %d", things, r.limits.Clones)
	}
	r.bytes += len(v.String()) + 64
	if r.bytes > maxResult {
		return limitFault("the clones and reports of one run are too large: the size limit is %d bytes", maxResult)
	}
	return nil
}
