//go:build !race

package is

// Racing is true under the race detector, which makes large tests many times slower.
const Racing = false
