package security

import (
	"fmt"
	"hash/maphash"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/core/access"
	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/keys"
)

// This file logs each distinct denial once, with the rule that would allow it.

const (
	// Each identity has its own allowance, so that a noisy one cannot silence the others.
	maxDenialsEach = 200
	maxDenials     = 20_000

	// maxShown is the length of the longest name that an object can have.
	maxShown = 255
)

// A denialHistory remembers the denials that have been logged. It keeps only hashes, as clients
// choose the text. It never forgets one, as that would let a client fill the log.
type denialHistory struct {
	seed maphash.Seed

	mu     sync.Mutex
	logged map[uint64]bool
	counts map[uint64]int // counts is keyed by the hash of the identity.
}

func newDenialHistory() *denialHistory {
	return &denialHistory{seed: maphash.MakeSeed(), logged: map[uint64]bool{}, counts: map[uint64]int{}}
}

// add reports whether a denial is to be logged. If it has used up an allowance, notice says which.
func (h *denialHistory) add(identity string, d access.Denial) (isNew bool, notice string) {
	who := h.hash(identity)
	what := h.hash(identity, d.Object, d.Subprotocol, d.Operation, d.Sought, d.Name, d.SpeaksFor)

	h.mu.Lock()
	defer h.mu.Unlock()
	if h.logged[what] || h.counts[who] == maxDenialsEach || len(h.logged) == maxDenials {
		return false, ""
	}
	h.logged[what] = true
	h.counts[who]++
	switch {
	case len(h.logged) == maxDenials:
		notice = fmt.Sprintf("no more denials will be logged: the limit is %d", maxDenials)
	case h.counts[who] == maxDenialsEach:
		notice = fmt.Sprintf("no more denials of this identity will be logged: the limit is %d", maxDenialsEach)
	}
	return true, notice
}

// hash ignores case, as rules do.
func (h *denialHistory) hash(texts ...string) uint64 {
	var sum maphash.Hash
	sum.SetSeed(h.seed)
	for _, text := range texts {
		maphash.WriteComparable(&sum, len(text))
		sum.WriteString(fold.Case(text))
	}
	return sum.Sum64()
}

// ReportDenial makes a principal a [denials.Reporter].
func (p *principal) ReportDenial(log *slog.Logger, d access.Denial) {
	isNew, notice := p.policy.denials.add(p.name, d)
	if !isNew {
		return
	}
	log = log.With("identity", shown(p.name))
	log.Warn("access denied", append(describeDenial(d), p.suggestRule(d)...)...)
	if notice != "" {
		log.Warn(notice)
	}
}

// describeDenial returns the log's attributes for what was refused.
func describeDenial(d access.Denial) (attributes []any) {
	for _, field := range []struct{ key, text string }{
		{"object", d.Object}, {"subprotocol", d.Subprotocol}, {"operation", d.Operation},
		{"sought", d.Sought}, {"name", d.Name}, {"speaks-for", d.SpeaksFor},
	} {
		if field.text != "" {
			attributes = append(attributes, field.key, shown(field.text))
		}
	}
	return attributes
}

// suggestRule returns the log's attributes for what would allow d, as a configuration file has it.
// An operator may paste that, so it is given only if it allows just what was asked for.
func (p *principal) suggestRule(d access.Denial) []any {
	const notPlain = "a rule can hold only plain names"
	switch {
	case !isPlain(p.name):
		return noRule(notPlain)
	case d.SpeaksFor != "":
		if checkRelay(p.name) != nil {
			return noRule("this identity cannot be a relay")
		}
		return []any{"add-to", "trust", "rule", fmt.Sprintf("relays = ['%s']", p.name)}
	case p.name == keys.Anonymous && p.policy.mutual:
		return noRule("with mutual, no rule covers an anonymous client")
	case d.Name != "":
		if !isPlain(d.Name) {
			return noRule(notPlain)
		}
		return []any{"add-to", "trust.names", "rule", fmt.Sprintf("'%s' = ['%s']", p.name, d.Name)}
	}

	needed := d
	if d.Sought != "" { // The right to describe it is the least that lets an object be found.
		needed = access.Denial{Object: d.Sought, Subprotocol: "property-access", Operation: "describe"}
	}
	isSubprotocolPlain := needed.Subprotocol == "" || isPlain(needed.Subprotocol)
	if !isPlain(needed.Object) || !isPlain(needed.Operation) || !isSubprotocolPlain {
		return noRule(notPlain)
	}
	rule := fmt.Sprintf("identity = '%s', object = '%s'", p.name, needed.Object)
	if needed.Subprotocol != "" {
		rule += fmt.Sprintf(", subprotocol = '%s'", needed.Subprotocol)
	}
	rule += fmt.Sprintf(", operation = '%s'", needed.Operation)
	attributes := []any{"add-to", "trust.allow", "rule", "{ " + rule + " }"}
	if sets := rightsCovering(d.Object, d.Subprotocol, d.Operation); sets != nil {
		attributes = append(attributes, "or-rights", strings.Join(sets, ","))
	}
	return attributes
}

func noRule(reason string) []any { return []any{"no-rule", reason} }

// isPlain reports whether a text means only itself: to a rule, between TOML's single quotes, and
// on a terminal. A text that holds a secret is not plain either.
func isPlain(text string) bool {
	isSpecial := func(r rune) bool {
		return !unicode.IsPrint(r) || r == utf8.RuneError || strings.ContainsRune(` *,'"\`, r)
	}
	if text == "" || len(text) > maxShown {
		return false
	}
	return !strings.ContainsFunc(text, isSpecial) && observe.RedactText(text) == text
}

// shown makes a client's text safe to log, even through a handler that escapes nothing.
func shown(text string) string {
	if isPlain(text) {
		return text
	}
	if len(text) > maxShown {
		text = text[:maxShown] + "..."
	}
	return strconv.QuoteToASCII(observe.RedactText(text))
}
