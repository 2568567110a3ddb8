package bond

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bondkqml/bond/internal/core/transport"
	"github.com/bondkqml/bond/internal/syntax/tomlfile"
)

// A configFile is the form of a configuration file.
type configFile struct {
	Name          string
	Listen        []url
	Connect       []url
	Join          []url
	Origins       []string
	Insecure      bool
	AllowControl  bool `toml:"allow-control"`
	Data          string
	Creatable     []string
	HTTP          string
	Expose, Hosts []string
	Limits        limitsTable
	TLS           *struct{ Certificate, Key string }
	serviceTables

	// dir is the directory that the file is in.
	dir string
}

type limitsTable struct {
	MessageSize                                         int `toml:"message-size"`
	Nesting, Links, Subscriptions, Slots, Queue, Memory int
	Wait, Stall, Unfinished, Heartbeat, Drain           duration
	ActiveObjects                                       int `toml:"active-objects"`
	DataSize                                            int `toml:"data-size"`
}

// ReadFile adds to c what a TOML file declares: a setting there replaces c's, and
// a list extends it. Paths are taken from the file's own directory. An unknown
// key is an error that gives its line.
func (c *Config) ReadFile(path string) error {
	f := configFile{dir: filepath.Dir(path)}
	if err := tomlfile.Read(path, &f); err != nil {
		return err
	}
	override(&c.Name, f.Name)
	override(&c.Store.Dir, f.resolve(f.Data))
	override(&c.Insecure, f.Insecure)
	override(&c.Facilitator.AllowControl, f.AllowControl)
	c.Listen = slices.Concat(c.Listen, texts(f.Listen))
	c.Connect = slices.Concat(c.Connect, texts(f.Connect))
	c.Join = slices.Concat(c.Join, texts(f.Join))
	c.Origins = slices.Concat(c.Origins, f.Origins)
	c.Creatable = slices.Concat(c.Creatable, f.Creatable)
	f.readLimits(c)
	err := f.readTLS(c)
	if err == nil {
		err = f.readServices(c)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// override replaces a setting, unless the value is zero and so was not given.
func override[T comparable](setting *T, value T) { *setting = cmp.Or(value, *setting) }

// resolve takes a relative path to start from the file's own directory.
func (f *configFile) resolve(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(f.dir, path)
}

// resolveCommand does that for a program that is named by its path. A bare name is left to PATH.
func (f *configFile) resolveCommand(command []string) []string {
	if len(command) > 0 && strings.ContainsAny(command[0], "/"+string(os.PathSeparator)) {
		// If this fails the path is empty, and its service reports that it finds no such program.
		command[0], _ = filepath.Abs(f.resolve(command[0]))
	}
	return command
}

func (f *configFile) readLimits(c *Config) {
	given := f.Limits
	override(&c.Limits.MessageSize, given.MessageSize)
	override(&c.Limits.Nesting, given.Nesting)
	override(&c.Limits.Links, given.Links)
	override(&c.Limits.Subscriptions, given.Subscriptions)
	override(&c.Limits.Slots, given.Slots)
	override(&c.Limits.Queue, given.Queue)
	override(&c.Limits.Memory, given.Memory)
	override(&c.Limits.Wait, given.Wait.Duration)
	override(&c.Limits.Stall, given.Stall.Duration)
	override(&c.Limits.Unfinished, given.Unfinished.Duration)
	override(&c.Limits.Heartbeat, given.Heartbeat.Duration)
	override(&c.Limits.Drain, given.Drain.Duration)
	override(&c.Store.Active, given.ActiveObjects)
	override(&c.Store.MaxBytes, given.DataSize)
}

func (f *configFile) readTLS(c *Config) error {
	if f.TLS == nil {
		return nil
	}
	if f.TLS.Certificate == "" || f.TLS.Key == "" {
		return errors.New("[tls] needs a certificate and a key")
	}
	certificate, err := tls.LoadX509KeyPair(f.resolve(f.TLS.Certificate), f.resolve(f.TLS.Key))
	c.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	return err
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
