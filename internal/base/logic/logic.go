// Package logic is the three-valued logic of SQL, which rules and views share.
package logic

// A Truth is true, false or unknown. The zero value is unknown.
type Truth int8

// The truths are in this order so that And is the lesser of two and Or is the greater.
const (
	False Truth = iota - 1
	Unknown
	True
)

// Of returns True or False.
func Of(holds bool) Truth {
	if holds {
		return True
	}
	return False
}

// Not leaves an unknown truth unknown.
func (t Truth) Not() Truth { return -t }

// And is false if either side is false, even if the other is unknown.
func (t Truth) And(other Truth) Truth { return min(t, other) }

// Or is true if either side is true, even if the other is unknown.
func (t Truth) Or(other Truth) Truth { return max(t, other) }
