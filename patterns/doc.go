// Package patterns has message patterns that take more than one question and
// one answer: streams and client-server sessions. Each is declared once in a
// subprotocol, like an operation, and serves both ends.
//
//	var Rows = patterns.NewStream[Filter, Row](Tables, "rows")
//
//	kind, err := object.NewKind("table", patterns.HandleStream(Rows, (*Table).Rows))
//	for row, err := range Rows.All(ctx, shadow, Filter{}) { ... }
//
// Its subfolders hold the larger patterns.
package patterns
