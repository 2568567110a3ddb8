// Package directory lets executables find each other's objects, by name or by
// the service that they provide.
//
// One executable is the central directory, and the others join it:
//
//	directory.Host(hub, directory.Config{Central: true})
//	directory.Host(exe, directory.Config{URL: "tcp://127.0.0.1:6200"})
//
// From then on each claims the names of its objects and agents there, and
// [object.Executable.Find] reaches them all:
//
//	counter, err := exe.Find(ctx, "counter")
//	printer, err := exe.Find(ctx, "", directory.Speaks(printing), directory.Where("ppm", ">=", 20))
//
// Executables then talk directly, or through the central one if the target has
// no listener that can be reached. The central directory keeps nothing on disk:
// after a restart its members fill it again. For more than a few machines, package
// cluster keeps the directory in NATS.
package directory

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/bondkqml/bond/internal/background"
	"github.com/bondkqml/bond/internal/seam"
	"github.com/bondkqml/bond/internal/transport"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// Name is the object that answers [Find], [List] and [Executables] in each
// executable with a directory.
const Name = "directory"

const (
	centralName = "directory.central"
	cacheSize   = 10_000
)

// Config says how an executable takes part. With no Central or URL, it
// stands alone and finds services among its own objects.
type Config struct {
	// Central makes this the central directory.
	Central bool

	// URL is where the central directory listens. It need not be up yet.
	URL string

	// Advertise holds the URLs at which others can reach this executable, if
	// those are not the ones that it listens on.
	Advertise []string

	// Policies adds to the broker's own, by lower-case name. One named "default"
	// is used where a query names none. They matter only where the broker is:
	// in the central directory, one that stands alone, or each member of a cluster.
	Policies map[string]Policy

	clustered //nolint:unused // seam.Of reaches it
}

// clustered is set by package cluster, in place of Central and URL.
type clustered = seam.Field[registry] //nolint:unused // seam.Of reaches it

// A Directory is one executable's part in the directory service. It ends with
// its executable. Its methods are safe for concurrent use.
type Directory struct {
	exe      *object.Executable
	self     Member
	central  *object.Shadow
	claims   *claims  // nil unless there is a central directory
	registry registry // nil outside a cluster

	cache      *lru.Cache[string, Entry]     // by folded name
	unreached  *lru.Cache[string, time.Time] // when dialling an incarnation last failed
	dials      singleflight.Group
	background background.Places
}

// Host gives exe a directory.
func Host(exe *object.Executable, config Config) (*Directory, error) {
	if config.Central && config.URL != "" {
		return nil, errors.New("the central directory cannot join another")
	} else if *seam.Of(&config) != nil && (config.Central || config.URL != "") {
		return nil, errors.New("a cluster has its own directory: leave out --central and --directory")
	}
	d := &Directory{
		registry:   *seam.Of(&config),
		exe:        exe,
		self:       Member{kqml.Symbol(exe.Name()), rand.Text()[:12], exe.URLs()},
		background: make(background.Places, maxBackground),
	}
	if len(config.Advertise) > 0 {
		d.self.URLs = config.Advertise
	}
	for _, url := range config.Advertise {
		if _, err := transport.Parse(url); err != nil {
			return nil, fmt.Errorf("cannot advertise %w", err)
		}
	}
	d.cache, _ = lru.New[string, Entry](cacheSize) // fails only for a bad size
	d.unreached, _ = lru.New[string, time.Time](cacheSize)
	if config.Central || config.URL != "" {
		d.claims = newClaims(d)
	}
	if err := d.open(config); err != nil {
		return nil, err
	}
	exe.SetDirectory(behindFind{d})
	if d.claims != nil {
		exe.Go(d.claims.maintain)
	}
	return d, nil
}

func (d *Directory) open(config Config) error {
	if config.URL == "" {
		host := hostCentral
		if d.registry != nil {
			host = hostRegistered
		}
		central, err := host(d, config)
		if err != nil {
			return err
		}
		if d.central = central.Shadow(); d.claims != nil {
			d.claims.arrive(nil)
		}
	} else {
		connection, err := d.exe.Maintain(config.URL, d.claims.arrive)
		if err != nil {
			return err
		}
		d.central = connection.Shadow(centralName)
	}
	kind, err := object.NewKind(Name, object.Unlisted(), passOn(Find), passOn(List), passOn(Executables), inBackground(offer, (*Directory).offer))
	if err == nil {
		_, err = d.exe.Add(Name, kind, d)
	}
	return err
}

// passOn has the central directory answer an operation.
func passOn[A, R any](op object.Operation[A, R]) object.Option {
	return inBackground(op, func(d *Directory, ctx context.Context, args A) (R, error) { return askCentral(ctx, d, op, args) })
}

func askCentral[A, R any](ctx context.Context, d *Directory, op object.Operation[A, R], args A) (R, error) {
	result, err := op.Call(ctx, d.central, args)
	if errors.Is(err, object.ErrUnknownReceiver) {
		err = object.ErrUnreachable.Errorf("the directory's address is not that of a central directory: start that one with --central")
	}
	return result, err
}

const maxBackground = 4096

// inBackground binds an operation to a method that waits for others. It runs
// outside the object, so that many can wait at once.
func inBackground[A, R any](op object.Operation[A, R], method func(*Directory, context.Context, A) (R, error)) object.Option {
	return object.HandleLater(op, func(d *Directory, _ context.Context, args A, reply object.Reply[R]) error {
		return later(d, reply, func(ctx context.Context) (R, error) { return method(d, ctx, args) })
	})
}

func later[R any](d *Directory, reply object.Reply[R], work func(context.Context) (R, error)) error {
	if !background.Answer(d.exe, d.background, reply, work) {
		return object.ErrBusy.Errorf("the directory is busy: its limit is %d searches at once", maxBackground)
	}
	return nil
}

func fold[S ~string](name S) string { return strings.ToLower(string(name)) }
