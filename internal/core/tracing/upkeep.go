package tracing

import "strings"

// IsUpkeep reports whether a subprotocol is one by which Bond's own parts keep in touch. Their messages
// are no part of anybody's request, and would bury the traces that are.
func IsUpkeep(subprotocol string) bool {
	switch subprotocol {
	case "local-directory", "directory", "directory-membership", "providing", "clustering", "authentication", "moving":
	case "dispatching", "pubsub-recovery", "pubsub", "roles", "locations", "zones":
	case "view-source", "view-policy":
	default:
		return IsMonitoring(subprotocol)
	}
	return true
}

// upkeepCause is no step's, and marks [Upkeep].
const upkeepCause = "0000000000000000-0000000000000000"

// Upkeep returns the context in which one of Bond's own parts keeps in touch by a subprotocol that users speak too.
// It travels like any other, and nothing that is done in it has a span or a step.
func Upkeep() Context { return Context{Cause: upkeepCause} }

// IsUpkeep reports whether c is [Upkeep].
func (c Context) IsUpkeep() bool { return c.Parent == "" && c.Cause == upkeepCause }

// IsMonitoring reports whether a subprotocol is only for those who watch.
func IsMonitoring(subprotocol string) bool {
	switch service, found := strings.CutSuffix(subprotocol, "monitoring"); service {
	case "", "pubsub-", "agvent-", "roles-", "locations-", "view-":
		return found
	}
	return false
}
