package mcphost_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/mcphost"
)

func ExampleHost() {
	type person struct {
		Name string `json:"name"`
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "greeter"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "greet"}, func(_ context.Context, _ *mcp.CallToolRequest, p person) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "Hello, " + p.Name}}}, nil, nil
	})
	site := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	defer site.Close()

	exe, err := object.Start(object.Config{})
	if err != nil {
		log.Print(err)
		return
	}
	defer exe.Close()
	if err := mcphost.Host(exe, mcphost.Config{Name: "greeter", URL: site.URL}); err != nil {
		log.Print(err)
	}
	greet := object.Achieve[person, string](object.NewSubprotocol("greeter"), "greet")
	fmt.Println(greet.Call(context.Background(), exe.Local("greeter"), person{"Ann"}))
	// Output: Hello, Ann <nil>
}
