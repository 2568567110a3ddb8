package security_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/security"
)

// A server lets ann read a property, and not change it.
func Example() {
	dir := is.Must(os.MkdirTemp("", "authority"))
	defer os.RemoveAll(dir)
	authority := is.Must(security.CreateAuthority(dir, "tls://127.0.0.1:6200"))
	guard := is.Must(security.New(security.Config{
		Authority: authority,
		Allow:     []security.Rule{{Identity: "ann", Object: "gauge", Operation: "get"}},
	}))
	server := is.Must(object.Start(object.Config{Listen: []string{"tls://127.0.0.1:0"}, Guard: guard}))
	defer server.Close()
	_ = authority.Host(server)
	_ = authority.SetURL(server.URLs()[0]) // now that the port is known
	type gauge struct {
		Level int `kqml:"level"`
	}
	is.Must(server.Add("gauge", is.Must(object.NewKind("gauge")), &gauge{Level: 7}))

	ctx := context.Background()
	ann := is.Must(security.New(security.Config{Key: is.Must(authority.Issue("ann", time.Hour))}))
	client := is.Must(object.Start(object.Config{Connect: server.URLs(), Guard: ann}))
	defer client.Close()
	shadow := is.Must(client.Find(ctx, "gauge"))
	fmt.Println(object.Get[int](ctx, shadow, "level"))
	fmt.Println("denied:", errors.Is(object.Set(ctx, shadow, "level", 0), object.ErrDenied))
	// Output:
	// 7 <nil>
	// denied: true
}
