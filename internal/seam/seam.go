// Package seam lets Bond's public packages plug into each other without adding to
// the API that users see, and that a release freezes.
//
// A public struct embeds a [Field] under an unexported alias. Another package of this
// module reaches it with [Of], and a program outside cannot, as it cannot import this one.
package seam

// A Field holds one value that only [Of] can reach.
type Field[T any] struct{ value T }

func (f *Field[T]) field() *T { return &f.value }

// Of returns the value in the Field that a struct embeds, to be read or set.
func Of[T any](holder interface{ field() *T }) *T { return holder.field() }
