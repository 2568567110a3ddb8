package object_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bondkqml/bond/internal/core/observe"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
)

func TestNestedSecretsStayOutOfMonitoring(t *testing.T) {
	inWorld(t, object.Limits{}, func(t *testing.T, w *world) {
		type door struct {
			Side        string `kqml:"side"`
			Combination string `kqml:"combination,secret"`
		}
		must(w.alpha.Add("safe", must(object.NewKind("safe")), &struct {
			Code  string  `kqml:"code,secret"`
			Doors []*door `kqml:"doors"`
			Store string  `kqml:"store"`
		}{Store: "host=db password=hunter1"}))
		trace, events := watch(t, w, w.alpha, "(trace)"), watch(t, w, w.alpha, "(events)")

		shadow := find(w.Start(object.Config{Name: "gamma", Connect: w.alpha.URLs()}), "safe")
		check(t, object.Set(w.ctx, shadow, "doors", []door{{"front", "hunter2"}}))
		for _, content := range []string{
			`(submit :tasks ((:name first :do (set anything hunter3))))`,
			`(create :kind safe :name other :state (:anything hunter4))`,
			`(connect :url "https://h/?api_key=hunter5" :accessToken hunter6 :code hunter7)`,
			`((set anything hunter8))`,
			`"postgres://ann:hunter9` + strings.Repeat("x", 100) + `@db"`,
		} {
			is.Failure(t, second(shadow.Ask(w.ctx, message("(achieve :content "+content+")"))), object.ErrUnknownOperation)
		}
		for _, seen := range []string{
			fmt.Sprint(report[observe.Inspection](w.alpha, "(inspect :object safe)")),
			fmt.Sprint(report[observe.DeadLetters](w.alpha, "(dead-letters)")),
			fmt.Sprint(streamed[observe.Traced](trace), streamed[observe.Event](events)),
		} {
			is.Mentions(t, seen, "[hidden]")
			if i := strings.Index(seen, "hunter"); i >= 0 {
				t.Errorf("a secret shows in %s", seen[max(0, i-200):i+7])
			}
		}
	})
}
