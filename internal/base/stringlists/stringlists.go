// Package stringlists cuts short lists of strings from shared blocks, so that the records of a
// message need not each allocate their own.
package stringlists

// blockLength bounds what one list keeps alive.
const blockLength = 32

// A Maker is ready to use as it is.
type Maker struct {
	// Expected is a guess at how many more lists will be needed.
	Expected int

	spare []string
}

// Make returns a list of n empty strings. It has no room to grow, and so cannot run into its neighbour.
func (m *Maker) Make(n int) []string {
	if n > len(m.spare) {
		likely := n * min(m.Expected, blockLength)
		m.spare = make([]string, max(n, min(likely, blockLength)))
	}
	list := m.spare[:n:n]
	m.spare = m.spare[n:]
	return list
}
