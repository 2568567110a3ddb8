package bond

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
	"github.com/bondkqml/bond/subprotocol/control"
)

type objectTable struct {
	Name, Kind string
	Start      bool
	State      map[string]any
}

func readObjects(f *configFile, c *Config) error {
	c.Objects = slices.Clone(c.Objects)
	for i, o := range f.Object {
		if o.Name == "" || o.Kind == "" {
			return fmt.Errorf("[[object]] number %d needs a name and a kind", i+1)
		}
		hasSameName := func(other Object) bool { return strings.EqualFold(other.Name, o.Name) }
		if slices.ContainsFunc(c.Objects, hasSameName) {
			return fmt.Errorf("two objects are named %s", o.Name)
		}
		state, err := valueOf(o.State)
		if err != nil {
			return fmt.Errorf("the state of %s: %w", o.Name, err)
		}
		c.Objects = append(c.Objects, Object{Name: o.Name, Kind: o.Kind, State: state, Start: o.Start})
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
			if err != nil {
				return value, err
			}
			keyword := kqml.Word(":" + key)
			if keyword.String() != ":"+key || key == "" {
				return value, fmt.Errorf("%q cannot be a keyword", key)
			}
			items = append(items, keyword, value)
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

func hostStore(s *Server, c *Config) (err error) {
	c.Store.Accept = slices.Concat(c.Store.Accept, c.Creatable)
	s.Store, err = checkpoint.Open(s.Executable, c.Store)
	return err
}

func hostObjects(s *Server, c *Config) error {
	for _, o := range c.Objects {
		if err := s.hostObject(o); err != nil {
			return fmt.Errorf("cannot host %s: %w", o.Name, err)
		}
	}
	return nil
}

func (s *Server) hostObject(wanted Object) error {
	ctx := context.Background()
	o, err := s.Store.Ensure(ctx, wanted.Name, wanted.Kind, wanted.State)
	if err != nil || !wanted.Start {
		return err
	}
	// An object that has moved away, or is damaged, cannot take a turn. It is not started.
	isHere := o.Do(ctx, func(context.Context) error { return nil }) == nil
	if isHere {
		_, err = control.Start.Call(ctx, o.Shadow(), struct{}{})
	}
	return err
}
