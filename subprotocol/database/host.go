package database

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/bondkqml/bond/internal/storage/sqldb"
	"github.com/bondkqml/bond/internal/syntax/fields"
	"github.com/bondkqml/bond/object"
)

// Config describes one database, and what others may reach of it.
type Config struct {
	// Name is that of the object.
	Name string

	// URL is postgres://user@host/database, the same in libpq's form "host=… dbname=…", or
	// the path of a SQLite file, which is made if need be. If it is empty, the data lasts
	// only as long as the object.
	URL string

	// Tables lists the existing tables and views to serve.
	Tables []string

	// Versions names, for some of them, an integer column that each update raises.
	Versions map[string]string

	// Objects lists the kinds of object that may be stored. "*" is any name that is not a
	// listed table's, and is the default if nothing at all is listed.
	Objects []string

	// Timeout bounds each question or change: 20 s. Idle is how long the asker of a stream
	// may take no row, as it holds a connection: 5 minutes.
	Timeout, Idle time.Duration
}

const maxStreams = 16

// Host adds a database to exe. It fails unless it can connect, and finds each table. The
// connections close with the executable, or when the object is removed.
func Host(exe *object.Executable, config Config) (*object.Object, error) {
	o, err := host(exe, config)
	if err != nil {
		return nil, fmt.Errorf("database %s: %w", config.Name, err)
	}
	return o, nil
}

func host(exe *object.Executable, config Config) (*object.Object, error) {
	kind, err := serviceKind()
	if err != nil {
		return nil, err
	}
	if config.Timeout < 0 || config.Idle < 0 {
		return nil, errors.New("a time limit cannot be negative")
	}
	p, release, err := open(config)
	if err != nil {
		return nil, err
	}
	s := &service{
		pool: p, tables: map[string]*table{}, streams: make(chan struct{}, maxStreams), queue: newQueue(),
		idle: cmp.Or(config.Idle, 5*time.Minute), maxAnswer: exe.Limits().MessageSize - envelopeRoom,
	}
	var o *object.Object
	if err = s.prepare(config); err == nil {
		o, err = exe.Add(config.Name, kind, s)
	}
	if err != nil {
		release()
		return nil, err
	}
	life, unpin := o.Pin()
	exe.Go(func(context.Context) {
		defer unpin()
		<-life.Done()
		release()
	})
	return o, nil
}

func open(config Config) (p pool, release func(), err error) {
	p.timeout = cmp.Or(config.Timeout, 20*time.Second)
	p.dialect = sqlite
	address := config.URL
	temporary := ""
	if sqldb.IsPostgres(address) {
		p.dialect = postgres
	} else if address == "" {
		// It needs a file all the same, because connections share no memory.
		temporary, err = os.MkdirTemp("", "bond-database-")
		address = filepath.Join(temporary, "database")
	}
	if err == nil {
		p.DB, err = sqldb.Open(address, len(config.Tables) > 0)
	}
	if err != nil {
		return p, nil, errors.Join(err, os.RemoveAll(temporary))
	}
	p.SetMaxOpenConns(maxStreams + maxReads + 2) // The two are for a change, and for reading a schema.
	p.SetMaxIdleConns(maxReads)
	p.SetConnMaxIdleTime(time.Minute)
	// By then there is nobody to tell of a failure.
	return p, func() {
		_ = p.Close()
		_ = os.RemoveAll(temporary)
	}, nil
}

func (s *service) prepare(config Config) error {
	ctx, cancel := s.bounded(context.Background())
	defer cancel()
	for name := range config.Versions {
		if !slices.Contains(config.Tables, name) {
			return fmt.Errorf("versions are given for %s, which is not among the tables", name)
		}
	}
	for _, name := range config.Tables {
		if !fields.IsName(sqldb.Canonical(name)) || s.tables[sqldb.Canonical(name)] != nil {
			return fmt.Errorf("the table %q is listed twice, or needs a name that starts with an ASCII letter", name)
		}
		if err := s.learn(ctx, name, config.Versions[name]); err != nil {
			return err
		}
	}
	if len(config.Tables)+len(config.Objects) == 0 {
		config.Objects = []string{anyKind}
	}
	for _, kind := range config.Objects {
		if kind != anyKind && !fields.IsName(kind) {
			return fmt.Errorf("%q cannot name a kind of object: %s", kind, fields.NameRule)
		}
		if s.tables[sqldb.Canonical(kind)] != nil {
			return fmt.Errorf("%s is listed both as a table and as a kind of object", kind)
		}
		s.Objects = append(s.Objects, sqldb.Canonical(kind))
	}
	if s.Objects == nil {
		return nil
	}
	var err error
	s.objectsAsBytes, err = prepareObjects(ctx, s.pool)
	return err
}
