// Package compat holds no code, only the tests of what Bond promises as a whole: the order of
// its imports, its exported API, the documentation of its public packages, and its wire forms.
//
// The records lie in testdata, and BOND_UPDATE=1 rewrites them. They are there to be reviewed: a
// diff shows each change that users could notice. docs/contributing.md says which are allowed.
package compat
