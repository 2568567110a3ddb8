// Package script runs the Starlark behaviour of agvents, where it can do no harm.
//
// Starlark offers a script nothing of the world, and counts its steps, but cannot cap
// its memory or stop it within one built-in operation. So a [Pool] runs scripts in
// worker processes, which it can lose. A worker is a copy of the running program:
// this package's init function takes it over before main.
//
// A run changes nothing by itself. It returns the clones, reports and delivery that
// the script asked for, and asks its host whatever it wants to know on the way.
package script
