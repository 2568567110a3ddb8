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
// no listener that can be reached. After a restart of the central directory, its
// members fill it again.
//
// The name of a stored object stays its own while the object is passive or its
// executable is down. Find then gives [object.ErrUnreachable], and creating it
// elsewhere gives [object.ErrNameTaken]. With [Config].Dir, the central directory
// keeps such names on disk. It also chooses an owner for each new object of a
// family, among the executables that host that. For more than a few machines, package cluster keeps
// the directory in NATS.
package directory

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/bondkqml/bond/internal/core/storednames"
	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/internal/service/background"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/internal/service/inside"
	"github.com/bondkqml/bond/internal/storage/clusterstore"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// Name is the object that answers [Find], [List], [Executables], [Clashes] and
// [Release] in each executable with a directory.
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

	// Dir is where the central directory remembers the names of stored objects across
	// its own restart, in a folder named directory. Other members ignore it.
	Dir string

	// Advertise holds the URLs at which others can reach this executable, if
	// those are not the ones that it listens on.
	Advertise []string

	// Policies adds to the broker's own, by lower-case name. One named "default"
	// is used where a query names none. They matter only where the broker is:
	// in the central directory, one that stands alone, or each member of a cluster.
	Policies map[string]Policy
}

// A Directory is one executable's part in the directory service. It ends with
// its executable. Its methods are safe for concurrent use.
type Directory struct {
	exe      *object.Executable
	self     Member
	central  *object.Shadow
	claims   *claims               // This is nil unless there is a central directory.
	registry clusterstore.Registry // This is nil outside a cluster.
	// stored keeps the names of stored objects. It is nil if nothing does.
	stored storednames.Directory
	// store is the executable's own, once it has one.
	store atomic.Pointer[storednames.Store]

	// listMembers is nil if the central directory is elsewhere.
	listMembers func(context.Context, struct{}) ([]Member, error)

	cache *lru.Cache[string, Entry] // The keys are folded names.
	// unreached says when dialling each incarnation last failed.
	unreached  *lru.Cache[string, time.Time]
	dials      singleflight.Group
	background background.Places
}

// Host gives exe a directory. A member of a cluster has been given one by cluster.Join.
func Host(exe *object.Executable, config Config) (*Directory, error) {
	if config.Central && config.URL != "" {
		return nil, errors.New("the central directory cannot join another")
	}
	cluster := clusterstore.Of(exe)
	if cluster != nil && (config.Central || config.URL != "") {
		return nil, errors.New("a cluster has its own directory: leave out --central and --directory")
	}
	d := &Directory{
		exe:        exe,
		self:       Member{Executable: kqml.Symbol(exe.Name()), Incarnation: rand.Text()[:12], URLs: exe.URLs()},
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
	d.cache, _ = lru.New[string, Entry](cacheSize) // This fails only for a bad size.
	d.unreached, _ = lru.New[string, time.Time](cacheSize)
	if config.Central || config.URL != "" {
		d.claims = newClaims(d)
		d.stored = d.claims.reporter
	}
	if cluster != nil {
		d.registry = cluster.Names
		d.stored = cluster.Names
	}
	if err := d.open(config); err != nil {
		return nil, err
	}
	if d.claims != nil { // A cluster yields names by itself.
		d.claims.reporter.yields.setTenant(inside.Executable(exe).Tenant())
	}
	inside.Executable(exe).Finder().SetDirectory(locator{d})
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
		d.central = central.Shadow()
		if d.claims != nil {
			d.claims.arrive(nil)
		}
	} else {
		connection, err := inside.MaintainShared(d.exe, config.URL, d.claims.arrive)
		if err != nil {
			return err
		}
		d.central = connection.Shadow(centralName)
	}
	release := func(ctx context.Context, args ReleaseArgs) (int, error) { return askCentral(ctx, d, Release, args) }
	kind, err := object.NewKind(Name, object.Unlisted(),
		object.HandleLater(Find, (*Directory).answerFind),
		passOn(List),
		passOn(Clashes),
		handleRelease(d, release),
		object.HandleLater(Executables, (*Directory).answerExecutables),
		inBackground(offer, (*Directory).offer),
		inBackground(place, (*Directory).place),
		inBackground(listStored, (*Directory).listStored),
		inBackground(catchUp, (*Directory).catchUp))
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
		err = fault.Errorf(object.ErrUnreachable, "the directory's address is not that of a central directory: start that one with --central")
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

// later answers with the outcome of work, which runs on a goroutine of its own.
func later[R any](d *Directory, reply object.Reply[R], work func(context.Context) (R, error)) error {
	if !background.Answer(d.exe, d.background, reply, work) {
		return fault.Errorf(object.ErrBusy, "the directory is busy: its limit is %d searches at once", maxBackground)
	}
	return nil
}
