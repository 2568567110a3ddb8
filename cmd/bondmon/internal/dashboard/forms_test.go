package dashboard_test

import (
	"context"
	"testing"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

type (
	door struct {
		State kqml.Symbol `kqml:"state,readonly"`
	}
	knock struct {
		Who   string `kqml:",required" doc:"<i>Any</i> text."`
		Times []int
	}
)

var (
	entering = object.NewSubprotocol("entering", object.Doc("<b>A door</b>"), object.States("state", "shut", "open"))
	visited  = object.Emits[knock](entering, "visited")
	doorKind = is.Must(object.NewKind("door", object.HandleFunc(object.Achieve[knock, knock](entering, "knock", object.Leads("shut", "open")),
		func(_ context.Context, k knock) (knock, error) { return k, nil })))
)

func TestFormsLeadThroughTheStates(t *testing.T) {
	s, p := openSite(t)
	o := is.Must(s.alpha.Add("door", doorKind, &door{}))
	p.visit("executable/alpha/door")
	p.sees(".machine .now", "shut")
	p.sees(".machine .step", "knock: shut → open")
	p.click(".subprotocol button", "knock")
	p.sees(".call label", "who string, required", "<i>Any</i> text.", "times (list integer)")
	p.fill(".call [name=who]", `Ann") :times (9`)
	p.fill(".call [name=times]", "1) :who (x\r")
	p.sees(".call .alarm", "times:")
	p.fill(".call [name=times]", "(1 2)\r")
	p.sees(".call .reply", `:who "Ann\") :times (9"`, ":times (1 2)")
	p.sees(".machine .now", "open")
	p.click(".call button", "Send")
	p.sees(".call .reply", "out-of-turn", "in state open")
	is.Equal(t, p.text("#inspector :is(b, i)"), "")

	p.click(".subprotocol button", "visited")
	p.click(".call button", "Subscribe")
	p.sees(".call .reply", "ready")
	is.OK(t, visited.Emit(o.Context(), knock{Who: "Bob"}))
	p.sees(".call .reply", "Bob")
	p.click(".call button", "Edit in the console")
	p.sees("main.console")
	is.Equal(t, evaluate[string](p, "document.getElementById('message').value"), "(subscribe :content (visited) :ontology entering :receiver door@alpha)")
}
