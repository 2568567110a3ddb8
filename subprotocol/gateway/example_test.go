package gateway_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/gateway"
)

func Example() {
	type person struct{ Name string }
	greet := object.Ask[person, string](object.NewSubprotocol("greeting"), "greet")
	kind, err := object.NewKind("greeter",
		object.HandleFunc(greet, func(_ context.Context, p person) (string, error) { return "Hello, " + p.Name, nil }))
	if err != nil {
		log.Fatal(err)
	}
	exe, err := object.Start(object.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer exe.Close()
	if _, err := exe.Add("greeter", kind, nil); err != nil {
		log.Print(err)
	}

	handler, err := gateway.New(exe, gateway.Config{Expose: []string{"greeter"}})
	if err != nil {
		log.Print(err)
		return
	}
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/objects/greeter/greet", strings.NewReader(`{"name":"Ann"}`)))
	fmt.Print(response.Body)
	// Output: "Hello, Ann"
}
