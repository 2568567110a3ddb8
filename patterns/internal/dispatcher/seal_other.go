//go:build !unix

package dispatcher

// creationTime knows nothing here, so a restore shows only when a client or a peer remembers more.
func creationTime(string) (born string, known bool) { return "", false }
