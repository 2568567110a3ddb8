package observe

import (
	"regexp"
	"slices"
	"strings"

	"github.com/bondkqml/bond/kqml"
)

// This file recognises what redaction leaves behind, so that a monitor does not send it back as data.

// wholePlaceholder matches the strings that stand for a whole value: a secret, one that is nested too
// deeply, the content of a large message, and a property that cannot be read.
var wholePlaceholder = regexp.MustCompile(`(?s)^\[(?:hidden|too deep to show|cut from a message of \d+ bytes|property \S+: .*)\]$`)

// HasPlaceholder reports whether any part of v is what redaction puts in the place of something else.
// The word "hidden" counts only where a text would have a secret.
func HasPlaceholder(v kqml.Value) bool {
	return anyText(v, func(text string) bool { return wholePlaceholder.MatchString(text) || hidesSecret(text) })
}

// MayHavePlaceholder is HasPlaceholder for a value that was edited after redaction. An edit can remove
// what marked a secret's place, so the word "hidden" counts anywhere.
func MayHavePlaceholder(v kqml.Value) bool {
	return HasPlaceholder(v) || strings.Contains(v.String(), hiddenText)
}

// anyText reports whether any word or string in v passes a test.
func anyText(v kqml.Value, passes func(text string) bool) bool {
	if inner, ok := v.Quoted(); ok {
		return anyText(inner, passes)
	}
	if v.Kind() != kqml.KindList {
		return passes(v.Text())
	}
	for item := range v.Items() {
		if anyText(item, passes) {
			return true
		}
	}
	return false
}

// hidesSecret reports whether a text has hiddenText where a secret would begin.
func hidesSecret(text string) bool {
	if !strings.Contains(text, hiddenText) {
		return false
	}
	if strings.Contains(text, ":"+hiddenText+"@") { // Executables differ in what they take for a URL.
		return true
	}
	return slices.ContainsFunc(textForms, func(form textForm) bool { return form.hasPlaceholder(text) })
}

func (f textForm) hasPlaceholder(text string) bool {
	for _, match := range f.lead.FindAllStringSubmatchIndex(text, -1) {
		lead, rest := text[match[0]:match[1]], text[match[1]:]
		hasName := len(match) > 2
		if hasName && !isEscapedCredential(text[match[2]:match[3]]) {
			continue
		}
		if strings.HasPrefix(rest, hiddenText) && f.length(lead, rest) > 0 {
			return true
		}
	}
	return false
}
