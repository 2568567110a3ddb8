package views

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/service/fault"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// A registry tells monitors which views an executable has.
type registry struct{ views []kqml.Symbol }

var registryKind = sync.OnceValues(func() (*object.Kind, error) {
	list := object.Ask[struct{}, []kqml.Symbol](object.NewSubprotocol("view-monitoring"), "views", object.Doc("Names the views here."))
	return object.NewKind("view-registry", object.Unlisted(),
		object.Handle(list, func(r *registry, _ context.Context, _ struct{}) ([]kqml.Symbol, error) {
			return slices.Clone(r.views), nil
		}))
})

// register lists a view until its life ends.
func register(life context.Context, v *view) error {
	kind, err := registryKind()
	if err != nil {
		return err
	}
	if _, err = v.exe.Add(observe.ViewRegistry, kind, new(registry)); err != nil && !errors.Is(err, object.ErrNameTaken) {
		return err
	}
	o := v.exe.Object(observe.ViewRegistry)
	var r *registry
	if o != nil {
		r, _ = o.State().(*registry)
	}
	if r == nil {
		return fault.Errorf(object.ErrNameTaken, "another object is named %s", observe.ViewRegistry)
	}
	name := kqml.Symbol(v.config.Name)
	err = o.Do(life, func(context.Context) error {
		r.views = append(r.views, name)
		return nil
	})
	if err != nil {
		return err
	}
	v.exe.Go(func(ctx context.Context) {
		<-life.Done()
		// This fails only if the executable is closing.
		_ = o.Do(ctx, func(context.Context) error {
			i := slices.Index(r.views, name)
			r.views = slices.Delete(r.views, i, i+1)
			return nil
		})
	})
	return nil
}
