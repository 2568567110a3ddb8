package script

import "go.starlark.net/syntax"

// MayClone reports whether a hook of a checked behaviour could make a clone. It errs towards
// yes: it is false only if neither the hook, nor the top level, nor any function that these
// name, mentions clone or getattr.
func MayClone(source, hook string) bool {
	file, err := dialect.Parse(fileName, source, 0)
	if err != nil {
		return false
	}
	functions := map[string][]syntax.Stmt{}
	var reached []syntax.Stmt
	for _, statement := range file.Stmts {
		def, isFunction := statement.(*syntax.DefStmt)
		if isFunction && def.Name.Name != hook && !hasDefaults(def) {
			functions[def.Name.Name] = append(functions[def.Name.Name], def)
		} else {
			reached = append(reached, statement)
		}
	}
	found := false
	for i := 0; i < len(reached) && !found; i++ {
		syntax.Walk(reached[i], func(n syntax.Node) bool {
			if id, ok := n.(*syntax.Ident); ok {
				found = found || id.Name == "clone" || id.Name == "getattr"
				reached = append(reached, functions[id.Name]...)
				delete(functions, id.Name)
			}
			return true
		})
	}
	return found
}

// hasDefaults reports whether defining a function runs code, which could put a function
// where a hook finds it.
func hasDefaults(def *syntax.DefStmt) bool {
	for _, param := range def.Params {
		if _, ok := param.(*syntax.BinaryExpr); ok {
			return true
		}
	}
	return false
}
