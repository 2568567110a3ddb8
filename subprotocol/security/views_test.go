package security_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/negotiate"
	"github.com/bondkqml/bond/patterns/views"
	"github.com/bondkqml/bond/subprotocol/security"
)

func TestAViewNeedsOnlyItsDocumentedRules(t *testing.T) {
	t.Parallel()
	r, ctx := newRealm(t, security.Config{}), t.Context()
	shop := r.serve("shop", security.Config{Allow: []security.Rule{
		{Identity: "office", Object: "orders", Subprotocol: "view-source"},
	}}, bond.Config{Sources: []views.SourceConfig{{Name: "orders", Columns: []string{"id"}}}})
	office := r.serve("office", security.Config{Allow: []security.Rule{
		{Identity: "shop", Object: "all.space", Subprotocol: "tuplespace"},
		{Identity: "ann", Object: "all", Subprotocol: "view"},
	}}, bond.Config{
		Config: object.Config{Connect: shop.URLs()},
		Views:  []views.Config{{Name: "all", Query: "SELECT * FROM orders", Deadline: time.Minute}},
	})
	is.OK(t, views.Insert(ctx, shop.Local("orders"), kqml.MustParse("(:id 1)")))

	ann := r.client(r.key("ann"), office.URLs()[0], shop.URLs()[0])
	view := is.Must(ann.Find(ctx, "all"))
	is.Must(views.Sync.Call(ctx, view, struct{}{}))
	is.Equal(t, fmt.Sprint(is.Must(views.Read.Call(ctx, view, struct{}{})).Rows), "[(:id 1)]")
	is.Equal(t, is.Must(views.AskHistory.Call(ctx, view, struct{}{})).Agreements[0].Method, "task-driven")

	is.Failure(t, is.Err(views.Revise.Call(ctx, view, negotiate.Quality{})), object.ErrDenied)
	is.Failure(t, is.Err(views.Host(ann, views.Config{Name: "mine", Query: "SELECT * FROM orders"})), nil, "source orders")
	is.Failure(t, views.Insert(ctx, is.Must(office.Find(ctx, "orders")), kqml.MustParse("(:id 2)")), object.ErrDenied)
}
