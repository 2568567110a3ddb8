package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/gateway"
)

// This file measures the gateways against servers that do the same echo with nothing of Bond's.

func serveGateway() string {
	exe := hostWallets(object.Config{}, false)
	must(exe.Add("echo", echoKind, &echoer{}))
	g := must(gateway.New(exe, gateway.Config{Expose: []string{"echo", "wallet/*"}}))
	return must(g.Listen(gateway.Listener{Address: ":0"}))
}

type jsonText struct {
	Text string `json:"text"`
}

func serveBareHTTP() string {
	server := mcp.NewServer(&mcp.Implementation{Name: "bare"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "echo_echo"}, func(_ context.Context, _ *mcp.CallToolRequest, t jsonText) (*mcp.CallToolResult, jsonText, error) {
		return nil, t, nil
	})
	mux := http.NewServeMux()
	mux.Handle("/mcp", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	mux.HandleFunc("POST /objects/echo/echo", func(w http.ResponseWriter, r *http.Request) {
		var t jsonText
		check(json.NewDecoder(r.Body).Decode(&t))
		w.Header().Set("Content-Type", "application/json")
		check(json.NewEncoder(w).Encode(t))
	})
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { check(http.Serve(listener, mux)) }()
	return "http://" + listener.Addr().String()
}

// overHTTP measures with a client of the gateway, or of the bare server, in another process.
func overHTTP(measure func(client *http.Client, url string) float64) func(string) float64 {
	return func(system string) float64 {
		if system == "plain" {
			return durableRate("bond")
		}
		_, remove := scratch()
		defer remove()
		url, stop := startServer(map[string]string{"bond": "gateway", "bare": "bare-http"}[system])
		defer stop()
		return measure(&http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 2 * writers}}, url)
	}
}

var jsonPayload = must(json.Marshal(jsonText{payload}))

func postPayload(client *http.Client, url, key string) []byte {
	request := must(http.NewRequest(http.MethodPost, url, bytes.NewReader(jsonPayload)))
	if key != "" {
		request.Header.Set("Idempotency-Key", key)
	}
	response, err := client.Do(request)
	check(err)
	answer := must(io.ReadAll(response.Body))
	check(response.Body.Close())
	if response.StatusCode != http.StatusOK {
		log.Fatalf("%s gave %s", url, answer)
	}
	return answer
}

func httpRate(client *http.Client, url string) float64 {
	return warmed(writersRate, func(int) {
		if answer := postPayload(client, url+"/objects/echo/echo", ""); !bytes.HasPrefix(answer, jsonPayload) {
			log.Fatalf("the echo came back as %s", answer)
		}
	})
}

func keyedHTTPRate(client *http.Client, url string) float64 {
	return warmed(writersRate, func(caller int) {
		postPayload(client, url+"/objects/wallet/"+strconv.Itoa(caller)+"/credit", rand.Text())
	})
}

// toolRate has all the callers share one session, of the revision that most clients speak.
func toolRate(client *http.Client, url string) float64 {
	ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
	defer cancel()
	transport := &mcp.StreamableClientTransport{Endpoint: url + "/mcp", HTTPClient: client}
	session := must(mcp.NewClient(&mcp.Implementation{Name: "bench"}, nil).Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: "2025-11-25"}))
	defer session.Close()
	return warmed(writersRate, func(int) {
		if result := must(session.CallTool(ctx, &mcp.CallToolParams{Name: "echo_echo", Arguments: jsonText{payload}})); result.IsError {
			log.Fatalf("the tool failed: %v", result.Content[0])
		}
	})
}
