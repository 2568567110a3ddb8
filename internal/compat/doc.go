// Package compat holds no code, only the tests of what Bond promises as a whole: the order of
// its imports, its exported API, the documentation of its public packages, and its wire forms.
//
// The records lie in testdata, and BOND_UPDATE=1 rewrites them. A line that goes or changes there
// is a break for users; one that comes is a new promise. docs/contributing.md says more.
package compat
