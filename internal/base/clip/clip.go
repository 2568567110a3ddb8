// Package clip shortens text that others wrote, before it goes into an error or a log.
package clip

import "strings"

// Text returns about the first most bytes of text, and marks the cut.
func Text(text string, most int) string {
	if len(text) > most {
		return strings.ToValidUTF8(text[:most], "") + "..."
	}
	return text
}
