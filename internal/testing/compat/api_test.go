package compat_test

import (
	"fmt"
	"go/importer"
	"go/types"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/bondkqml/bond/internal/testing/is"
)

func TestTheAPIIsAsRecorded(t *testing.T) {
	checkRecord(t, "testdata/api.txt", apiFeatures(t))
}

// A user could neither name an internal type nor read its documentation.
func TestTheAPINamesNoInternalType(t *testing.T) {
	for _, feature := range apiFeatures(t) {
		if strings.Contains(feature, "internal/") {
			t.Errorf("an internal type shows in the API: %s", feature)
		}
	}
}

// apiFeatures lists all that the public packages export.
func apiFeatures(t *testing.T) []string {
	t.Helper()
	compiled := map[string]string{}
	for _, line := range goList(t, append([]string{"-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}"}, publicPackages()...)...) {
		pkg, file, _ := strings.Cut(line, " ")
		compiled[pkg] = file
	}
	loader := importer.ForCompiler(positions, "gc", func(pkg string) (io.ReadCloser, error) { return os.Open(compiled[pkg]) })
	a := api{seen: map[types.Object]bool{}}
	for _, pkg := range publicPackages() {
		scope := is.Must(loader.Import(pkg)).Scope()
		for _, name := range scope.Names() {
			if o := scope.Lookup(name); o.Exported() {
				a.declare(o)
			}
		}
	}
	return a.features
}

// api lists features much as Go's own api/*.txt does. It leaves out the names of parameters and of
// type parameters, which may change. It follows each signature into the types that are unexported
// or internal, since a user can reach their fields and methods all the same.
type api struct {
	features []string
	seen     map[types.Object]bool
}

func (a *api) declare(o types.Object) {
	if a.seen[o] || o.Pkg() == nil || !within(o.Pkg().Path(), module) {
		return
	}
	a.seen[o] = true
	w := writer{a, o.Pkg()}
	switch o := o.(type) {
	case *types.Const:
		w.emit("const %s %s = %s", o.Name(), w.typ(o.Type()), o.Val().ExactString())
	case *types.Var:
		w.emit("var %s %s", o.Name(), w.typ(o.Type()))
	case *types.Func:
		w.emit("func %s%s%s", o.Name(), w.typeParameters(o.Signature().TypeParams()), w.signature(o.Signature()))
	case *types.TypeName:
		if alias, ok := o.Type().(*types.Alias); ok {
			w.emit("type %s%s = %s", o.Name(), w.typeParameters(alias.TypeParams()), w.typ(alias))
		} else {
			w.named(o.Type().(*types.Named))
		}
	}
}

// A writer writes the features of one package.
type writer struct {
	*api
	pkg *types.Package
}

func (w writer) emit(format string, args ...any) {
	line := "pkg " + short(w.pkg.Path()) + ", " + fmt.Sprintf(format, args...)
	w.features = append(w.features, line)
}

func (w writer) named(n *types.Named) {
	name := n.Obj().Name()
	head := "type " + name + w.typeParameters(n.TypeParams())
	switch u := n.Underlying().(type) {
	case *types.Interface:
		w.emit("%s %s", head, w.typ(u)) // on one line, as one more method breaks implementers
		return
	case *types.Struct:
		w.emit("%s struct", head)
		w.fields(head+" struct", u)
	default:
		w.emit("%s %s", head, w.typ(u))
	}
	if _, ok := n.Underlying().(*types.Struct); ok && n.TypeParams() == nil && types.Comparable(n) && !hasPointerMethods(n) {
		w.emit("%s struct, comparable", head)
	}
	byValue := types.NewMethodSet(n)
	for m := range types.NewMethodSet(types.NewPointer(n)).Methods() {
		receiver := name
		if byValue.Lookup(w.pkg, m.Obj().Name()) == nil {
			receiver = "*" + name
		}
		if m.Obj().Exported() {
			w.emit("method (%s) %s%s", receiver, m.Obj().Name(), w.signature(m.Type().(*types.Signature)))
		}
	}
}

// hasPointerMethods tells a handle, which nobody copies or compares, from a value.
func hasPointerMethods(n *types.Named) bool {
	for m := range n.Methods() {
		if _, ok := m.Signature().Recv().Type().(*types.Pointer); ok && !strings.HasPrefix(m.Name(), "Unmarshal") {
			return true
		}
	}
	return false
}

func (w writer) fields(head string, s *types.Struct) {
	for i := range s.NumFields() {
		f := s.Field(i)
		inner, _ := f.Type().Underlying().(*types.Struct)
		switch {
		case f.Exported() && f.Embedded():
			w.emit("%s, embedded %s%s", head, w.typ(f.Type()), encodings(s.Tag(i)))
		case f.Exported():
			w.emit("%s, %s %s%s", head, f.Name(), w.typ(f.Type()), encodings(s.Tag(i)))
		case f.Embedded() && inner != nil:
			w.fields(head, inner)
		}
	}
}

// encodings returns the tags that decide how a field is written.
func encodings(tag string) (text string) {
	for _, key := range []string{"kqml", "json", "toml"} {
		if value, ok := reflect.StructTag(tag).Lookup(key); ok {
			text += fmt.Sprintf(" %s:%q", key, value)
		}
	}
	return text
}

func (w writer) typeParameters(list *types.TypeParamList) string {
	var each []string
	for p := range list.TypeParams() {
		each = append(each, w.typ(p)+" "+w.typ(p.Constraint()))
	}
	return bracketed(each)
}

func bracketed(items []string) string {
	if len(items) == 0 {
		return ""
	}
	return "[" + strings.Join(items, ", ") + "]"
}

func (w writer) signature(s *types.Signature) string {
	list := func(t *types.Tuple) (each []string) {
		for v := range t.Variables() {
			each = append(each, w.typ(v.Type()))
		}
		return each
	}
	in, out := list(s.Params()), strings.Join(list(s.Results()), ", ")
	if s.Variadic() {
		in[len(in)-1] = "..." + strings.TrimPrefix(in[len(in)-1], "[]")
	}
	if s.Results().Len() > 1 {
		out = "(" + out + ")"
	}
	return strings.TrimSpace("(" + strings.Join(in, ", ") + ") " + out)
}

func (w writer) typ(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		w.declare(t.Obj())
		var arguments []string
		for argument := range t.TypeArgs().Types() {
			arguments = append(arguments, w.typ(argument))
		}
		name := t.Obj().Name() + bracketed(arguments)
		if pkg := t.Obj().Pkg(); pkg != nil && pkg != w.pkg {
			return short(pkg.Path()) + "." + name
		}
		return name
	case *types.TypeParam:
		return fmt.Sprint("$", t.Index())
	case *types.Pointer:
		return "*" + w.typ(t.Elem())
	case *types.Slice:
		return "[]" + w.typ(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), w.typ(t.Elem()))
	case *types.Map:
		return "map[" + w.typ(t.Key()) + "]" + w.typ(t.Elem())
	case *types.Chan:
		return map[types.ChanDir]string{types.SendRecv: "chan ", types.SendOnly: "chan<- ", types.RecvOnly: "<-chan "}[t.Dir()] + w.typ(t.Elem())
	case *types.Signature:
		return "func" + w.signature(t)
	case *types.Interface:
		return w.methods(t)
	default:
		return types.TypeString(t, func(pkg *types.Package) string { return short(pkg.Path()) })
	}
}

func (w writer) methods(t *types.Interface) string {
	if t.Empty() {
		return "any"
	}
	if !t.IsMethodSet() {
		return t.String()
	}
	var each []string
	sealed := false
	for m := range t.Methods() {
		sealed = sealed || !m.Exported()
		if m.Exported() {
			each = append(each, m.Name()+w.signature(m.Signature()))
		}
	}
	if sealed {
		each = append(each, "unexported methods")
	}
	return "interface { " + strings.Join(each, "; ") + " }"
}
