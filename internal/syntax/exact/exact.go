// Package exact lets a store ask kqml.Marshal for a form that users have no
// need of.
package exact

// A Form tells kqml.Marshal to write Value so that kqml.Unmarshal into
// a zero variable returns an equal one. If no text would, Marshal fails.
type Form struct{ Value any }
