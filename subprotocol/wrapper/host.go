package wrapper

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// Config is the operator's listing of one program.
type Config struct {
	// Name is that of the object. Program is its property of that name, by which the
	// wrappers of one program are found on several executables; by default it is Name.
	Name, Program string

	// Command is the program, which is looked for in $PATH once, and its fixed arguments.
	Command []string

	// Args is how many arguments a caller may add. One that starts with - is refused,
	// unless Options is set.
	Args    int
	Options bool

	// Dir is where it runs. Env has entries of the form NAME=value; of the executable's own
	// environment it gets only what finds programs, a home, a locale and temporary files.
	Dir string
	Env []string

	Timeout     time.Duration // Timeout bounds one run. The default is 1 minute.
	OutputLimit int           // OutputLimit bounds the bytes from one run, on both streams. The default is 1 MiB.
	Parallel    int           // Parallel is how many runs there may be at once. The default is 8.

	// Cost is its bid for a scheduler's task: 1.
	Cost float64
}

var inherited = []string{"PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR", "SYSTEMROOT", "TEMP", "USERPROFILE"}

// Host adds a wrapper to exe. It fails if there is no such program.
func Host(exe *object.Executable, config Config) (*object.Object, error) {
	o, err := host(exe, config)
	if err != nil {
		return nil, fmt.Errorf("wrapper %s: %w", config.Name, err)
	}
	return o, nil
}

func host(exe *object.Executable, c Config) (*object.Object, error) {
	kind, err := wrapperKind()
	if err := cmp.Or(err, c.check()); err != nil {
		return nil, err
	}
	path, err := exec.LookPath(c.Command[0])
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return nil, err
	}
	var env []string
	for _, name := range inherited {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	c.Command = slices.Clone(c.Command)
	c.Env = append(append([]string{}, env...), c.Env...) // A nil Env would inherit everything.
	c.Timeout = cmp.Or(c.Timeout, time.Minute)
	c.OutputLimit = cmp.Or(c.OutputLimit, 1<<20)
	c.Parallel = cmp.Or(c.Parallel, 8)
	c.Cost = cmp.Or(c.Cost, 1)
	return exe.Add(c.Name, kind, &wrapper{
		Program: cmp.Or(c.Program, c.Name),
		config:  c,
		path:    path,
		runs:    map[kqml.Symbol]*process{},
	})
}

func (c Config) check() error {
	switch {
	case len(c.Command) == 0:
		return errors.New(`it needs a command, such as ["sort", "-n"]`)
	case c.Args < 0 || c.Timeout < 0 || c.OutputLimit < 0 || c.Parallel < 0:
		return errors.New("a limit cannot be negative")
	case slices.ContainsFunc(c.Env, func(entry string) bool { return strings.Index(entry, "=") < 1 }):
		return errors.New("each entry of its environment must be NAME=value")
	case c.Dir == "":
		return nil
	}
	info, err := os.Stat(c.Dir)
	if err == nil && !info.IsDir() {
		return fmt.Errorf("%s is not a directory", c.Dir)
	}
	return err
}

// admit checks what a caller has chosen.
func (c Config) admit(l Launch) error {
	switch {
	case len(l.Args) > c.Args:
		return fault.Errorf(object.ErrBadArgument, "%s takes %d arguments at most, not %d", c.Name, c.Args, len(l.Args))
	case l.Timeout < 0 || l.Timeout > c.Timeout:
		return fault.Errorf(object.ErrBadArgument, "the timeout of %s can be %v at most, not %v", c.Name, c.Timeout, l.Timeout)
	}
	for _, arg := range l.Args {
		if strings.HasPrefix(arg, "-") && !c.Options {
			return fault.Errorf(object.ErrBadArgument, "%s takes no options, and %.80q would be one", c.Name, arg)
		}
		if strings.ContainsRune(arg, 0) {
			return fault.Errorf(object.ErrBadArgument, "an argument cannot hold a zero byte")
		}
	}
	return nil
}
