package exposure

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/bondkqml/bond/internal/base/fold"
	"github.com/bondkqml/bond/internal/syntax/fields"
)

// A pattern is NAME or KIND/ID, where * stands for any text in a NAME or an ID. After a colon it may name
// something more that those objects are to offer: set, or one of Bond's own subprotocols.
type pattern struct {
	family string // This is folded, and is empty unless the pattern is for a family.
	text   string // This is the NAME or the ID.
	match  *regexp.Regexp
	extra  string
}

func parsePattern(written string) (pattern, error) {
	var p pattern
	var isFamily bool
	rest := written
	if at := strings.LastIndex(written, ":"); at >= 0 {
		rest = written[:at]
		p.extra = fold.Case(written[at+1:])
		if !needsNaming(p.extra) {
			return p, fmt.Errorf("cannot expose %q: after a colon comes one of %s", written, strings.Join(namedOnly, ", "))
		}
	}
	p.family, p.text, isFamily = strings.Cut(rest, "/")
	flags := "(?s)" // An id keeps its case.
	if isFamily {
		p.family = fold.Case(p.family)
	} else {
		p = pattern{text: rest, extra: p.extra}
		flags = "(?i)"
	}
	isSound := isFamily && isPlainName(p.family) && p.text != "" || !isFamily && isPlainName(strings.ReplaceAll(rest, "*", "x"))
	if !isSound {
		return p, fmt.Errorf("cannot expose %q: write a name such as counter or hall-*, or a family such as account/*", written)
	}
	expression := strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(p.text, "")), `\*`, ".*")
	p.match = regexp.MustCompile(flags + "^" + expression + "$")
	return p, nil
}

// isPlainName is false for a name that would say where its object is, or be of a family.
func isPlainName(name string) bool { return fields.IsName(name) && !strings.ContainsAny(name, "/*") }

func (p pattern) isExact() bool { return !strings.Contains(p.text, "*") }

// A grant is what the patterns say of one object.
type grant struct {
	isExposed bool
	isNamed   bool // A pattern without a * names it.
	extras    []string
}

func grantOf(patterns []pattern, at Address) (g grant) {
	for _, p := range patterns {
		if p.family != fold.Case(at.Family) || !p.match.MatchString(at.ID) {
			continue
		}
		g.isExposed = true
		g.isNamed = g.isNamed || p.isExact() || p.family != ""
		if p.extra != "" {
			g.extras = append(g.extras, p.extra)
		}
	}
	return g
}
