package bond

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/tomlfile"
	"github.com/bondkqml/bond/internal/transport"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/patterns/pubsub"
	"github.com/bondkqml/bond/roles"
	"github.com/bondkqml/bond/subprotocol/security"
)

// A file is the form of a configuration file.
type file struct {
	Name         string
	Listen       []url
	Connect      []url
	Join         []url
	Origins      []string
	Insecure     bool
	AllowControl bool `toml:"allow-control"`
	Data         string
	Creatable    []string

	Directory struct {
		Central   bool
		URL       url
		Advertise []url
	}
	NATS struct {
		URL, Namespace, Identity                string
		Credentials, NKey, CA, Certificate, Key string
		Replicas                                int
		Lease                                   duration
		Store                                   bool
		OwnEvents                               bool `toml:"own-events"`
	}
	Dispatcher *struct {
		Neighbors                       []url
		Backlog, Backlogs, Log, Clients int
		Age, Away, Hold                 duration
	}
	Agvents struct {
		Steps, Memory, Size, Clones, Hops, Workers int
		Time, Dialogue, Journey                    duration
	}
	Locations *struct{ Fleet []string }
	Limits    struct {
		MessageSize                                         int `toml:"message-size"`
		Nesting, Links, Subscriptions, Slots, Queue, Memory int
		Wait, Stall, Unfinished, Heartbeat, Drain           duration
		ActiveObjects                                       int `toml:"active-objects"`
		DataSize                                            int `toml:"data-size"`
	}
	TLS   *struct{ Certificate, Key string }
	Trust *struct {
		Identity, Authority string
		Mutual              bool
		DialAnonymous       bool `toml:"dial-anonymous"`
		Relays              []string
		Recheck, Grace      duration
		Names               map[string][]string
		Allow               []security.Rule
	}
	services
	liveViews
	Object []struct {
		Name, Kind string
		Start      bool
		State      map[string]any
	}
}

// A url and a duration check themselves as they are read, so that an error has a line.
type (
	url      struct{ text string }
	duration struct{ time.Duration }
)

func (u *url) UnmarshalText(text []byte) error {
	u.text = string(text)
	_, err := transport.Parse(u.text)
	return err
}

func (d *duration) UnmarshalText(text []byte) (err error) {
	if d.Duration, err = time.ParseDuration(string(text)); err != nil {
		return fmt.Errorf(`%q is not a time such as "30s" or "5m"`, text)
	}
	return nil
}

func texts(urls []url) (all []string) {
	for _, u := range urls {
		all = append(all, u.text)
	}
	return all
}

// ReadFile adds to c what a TOML file declares: a setting there replaces c's, and
// a list extends it. Paths are taken from the file's own directory. An unknown
// key is an error that gives its line.
func (c *Config) ReadFile(path string) error {
	var f file
	if err := tomlfile.Read(path, &f); err != nil {
		return err
	}
	beside := func(name string) string {
		if name == "" || filepath.IsAbs(name) {
			return name
		}
		return filepath.Join(filepath.Dir(path), name)
	}
	c.Name, c.Store.Dir = cmp.Or(f.Name, c.Name), cmp.Or(beside(f.Data), c.Store.Dir)
	c.Listen, c.Connect, c.Join = slices.Concat(c.Listen, texts(f.Listen)), slices.Concat(c.Connect, texts(f.Connect)), slices.Concat(c.Join, texts(f.Join))
	c.Origins, c.Creatable = slices.Concat(c.Origins, f.Origins), slices.Concat(c.Creatable, f.Creatable)
	c.Insecure, c.Facilitator.AllowControl = c.Insecure || f.Insecure, c.Facilitator.AllowControl || f.AllowControl
	c.Directory.Central, c.Directory.URL = c.Directory.Central || f.Directory.Central, cmp.Or(f.Directory.URL.text, c.Directory.URL)
	c.Directory.Advertise = slices.Concat(c.Directory.Advertise, texts(f.Directory.Advertise))
	f.readLimits(c)
	f.readDispatcher(c)
	if f.Locations != nil {
		c.Locations = &roles.ServerConfig{Fleet: slices.Concat(cmp.Or(c.Locations, new(roles.ServerConfig)).Fleet, f.Locations.Fleet)}
	}
	if err := cmp.Or(f.readNATS(c, beside), f.readTLS(c, beside), f.readTrust(c, beside), f.readServices(c, beside), f.readViews(c, beside), f.readObjects(c)); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func (f *file) readLimits(c *Config) {
	given, l, agvents, a := f.Limits, &c.Limits, f.Agvents, &c.Agvents
	for limit, value := range map[*int]int{
		&l.MessageSize: given.MessageSize, &l.Nesting: given.Nesting, &l.Links: given.Links, &l.Subscriptions: given.Subscriptions,
		&l.Slots: given.Slots, &l.Queue: given.Queue, &l.Memory: given.Memory, &c.Store.Active: given.ActiveObjects, &c.Store.MaxBytes: given.DataSize,
		&a.Steps: agvents.Steps, &a.Memory: agvents.Memory, &a.Size: agvents.Size, &a.Clones: agvents.Clones, &a.Hops: agvents.Hops, &a.Workers: agvents.Workers,
	} {
		*limit = cmp.Or(value, *limit)
	}
	for limit, value := range map[*time.Duration]duration{
		&l.Wait: given.Wait, &l.Stall: given.Stall, &l.Unfinished: given.Unfinished, &l.Heartbeat: given.Heartbeat, &l.Drain: given.Drain,
		&a.Time: agvents.Time, &a.Dialogue: agvents.Dialogue, &a.Journey: agvents.Journey,
	} {
		*limit = cmp.Or(value.Duration, *limit)
	}
}

func (f *file) readDispatcher(c *Config) {
	given := f.Dispatcher
	if given == nil {
		return
	}
	d := c.ownDispatcher()
	d.Neighbors = slices.Concat(d.Neighbors, texts(given.Neighbors))
	l := &d.Limits
	l.Backlog, l.Backlogs = cmp.Or(given.Backlog, l.Backlog), cmp.Or(given.Backlogs, l.Backlogs)
	l.Log, l.Clients = cmp.Or(given.Log, l.Log), cmp.Or(given.Clients, l.Clients)
	l.Age, l.Away, l.Hold = cmp.Or(given.Age.Duration, l.Age), cmp.Or(given.Away.Duration, l.Away), cmp.Or(given.Hold.Duration, l.Hold)
}

// ownDispatcher makes c a dispatcher, with settings that it shares with no other Config.
func (c *Config) ownDispatcher() *pubsub.Config {
	c.Dispatcher = new(*cmp.Or(c.Dispatcher, new(pubsub.Config)))
	return c.Dispatcher
}

func (f *file) readNATS(c *Config, beside func(string) string) error {
	given, n := f.NATS, &c.Cluster
	for setting, value := range map[*string]string{
		&n.URL: given.URL, &n.Namespace: given.Namespace, &n.Identity: given.Identity, &n.Credentials: beside(given.Credentials),
		&n.NKey: beside(given.NKey), &n.CA: beside(given.CA), &n.Certificate: beside(given.Certificate), &n.Key: beside(given.Key),
	} {
		*setting = cmp.Or(value, *setting)
	}
	n.Replicas, n.Lease = cmp.Or(given.Replicas, n.Replicas), cmp.Or(given.Lease.Duration, n.Lease)
	if n.Store, n.OwnEvents = n.Store || given.Store, n.OwnEvents || given.OwnEvents; given.URL == "" {
		return nil
	} else if err := n.Check(); err != nil {
		return fmt.Errorf("[nats]: %w", err)
	}
	return nil
}

func (f *file) readTLS(c *Config, beside func(string) string) error {
	if f.TLS == nil {
		return nil
	} else if f.TLS.Certificate == "" || f.TLS.Key == "" {
		return errors.New("[tls] needs a certificate and a key")
	}
	certificate, err := tls.LoadX509KeyPair(beside(f.TLS.Certificate), beside(f.TLS.Key))
	c.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	return err
}

func (f *file) readTrust(c *Config, beside func(string) string) error {
	given := f.Trust
	if given == nil {
		return nil
	}
	t := c.ownTrust()
	t.Mutual, t.DialAnonymous = t.Mutual || given.Mutual, t.DialAnonymous || given.DialAnonymous
	t.Recheck, t.Grace = cmp.Or(given.Recheck.Duration, t.Recheck), cmp.Or(given.Grace.Duration, t.Grace)
	t.Allow, t.Relays = slices.Concat(t.Allow, given.Allow), slices.Concat(t.Relays, given.Relays)
	names := map[string][]string{}
	maps.Copy(names, t.Names)
	maps.Copy(names, given.Names)
	t.Names = names
	return c.loadKeys(beside(given.Identity), beside(given.Authority))
}

// ownTrust turns trust on, with settings that c shares with no other Config.
func (c *Config) ownTrust() *security.Config {
	c.Trust = new(*cmp.Or(c.Trust, new(security.Config)))
	return c.Trust
}

// loadKeys takes paths, which may be empty.
func (c *Config) loadKeys(identity, authority string) (err error) {
	if identity != "" {
		c.ownTrust().Key, err = security.LoadKey(identity)
	}
	if authority != "" && err == nil {
		c.ownTrust().Authority, err = security.OpenAuthority(authority)
	}
	return err
}

func (f *file) readObjects(c *Config) error {
	c.Objects = slices.Clone(c.Objects)
	for i, o := range f.Object {
		if o.Name == "" || o.Kind == "" {
			return fmt.Errorf("[[object]] number %d needs a name and a kind", i+1)
		} else if slices.ContainsFunc(c.Objects, func(other Object) bool { return strings.EqualFold(other.Name, o.Name) }) {
			return fmt.Errorf("two objects are named %s", o.Name)
		}
		state, err := valueOf(o.State)
		if err != nil {
			return fmt.Errorf("the state of %s: %w", o.Name, err)
		}
		c.Objects = append(c.Objects, Object{o.Name, o.Kind, state, o.Start})
	}
	return nil
}

// valueOf writes a TOML value in KQML, with a table as (:key value ...).
func valueOf(toml any) (kqml.Value, error) {
	var items []kqml.Value
	switch toml := toml.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(toml)) {
			value, err := valueOf(toml[key])
			if keyword := kqml.Word(":" + key); err != nil {
				return value, err
			} else if keyword.String() != ":"+key || key == "" {
				return value, fmt.Errorf("%q cannot be a keyword", key)
			}
			items = append(items, kqml.Word(":"+key), value)
		}
	case []any:
		for _, item := range toml {
			value, err := valueOf(item)
			if err != nil {
				return value, err
			}
			items = append(items, value)
		}
	default:
		return kqml.Marshal(toml)
	}
	return kqml.List(items...), nil
}
