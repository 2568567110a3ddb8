// Package fold gives the form in which names are compared, as their case does not matter.
package fold

import "strings"

// Case returns the form of a name that is the same however its letters are cased.
func Case[S ~string](name S) string { return strings.ToLower(string(name)) }
