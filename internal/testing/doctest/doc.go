// Package doctest holds the tests of the README and the pages under docs. They
// check that links resolve and that Go code compiles, follow the tutorial in a
// shell, and act out the conversations of the wire reference.
package doctest
