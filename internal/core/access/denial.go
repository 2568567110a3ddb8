package access

import "log/slog"

// This file carries word of a refusal to the access list, which alone knows what rule would have
// allowed it. A question such as Principal.May cannot do the reporting itself, because it is also
// asked where "no" refuses nothing.

// A Denial says what was refused. It is an operation unless Name or SpeaksFor is set. Any of its
// fields may hold a client's own text.
type Denial struct {
	Object, Subprotocol, Operation string

	// Sought is the object that the operation was to find. Any right to it would have been enough.
	Sought string

	// Name is one that the identity tried to take.
	Name string

	// SpeaksFor is the sender that the identity claimed to be, or to relay for.
	SpeaksFor string
}

// A Reporter is a principal that logs what it is denied.
type Reporter interface {
	ReportDenial(*slog.Logger, Denial)
}

// Report tells a principal of a denial, if it is a [Reporter].
func Report(log *slog.Logger, p Principal, d Denial) {
	if reporter, ok := p.(Reporter); ok {
		reporter.ReportDenial(log, d)
	}
}
