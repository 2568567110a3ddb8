//go:build unix

package mcphost_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sync/errgroup"

	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol"
	"github.com/bondkqml/bond/subprotocol/mcphost"
)

// serverVariable makes a copy of this program the server.
const serverVariable = "MCPHOST_TEST_SERVER"

func TestMain(m *testing.M) {
	if os.Getenv(serverVariable) == "" {
		m.Run()
	} else if err := newServer().Run(context.Background(), new(mcp.StdioTransport)); err != nil {
		os.Exit(1)
	}
}

const editSchema = `{"type":"object","required":["filePath"],"properties":{
	"filePath":{"type":"string","description":"Which file."},"dryRun":{"type":"boolean"},"max lines":{"type":["integer","null"]},
	"n":{"type":"integer"},"N":{"type":"integer"},"extra":{},"edits":{"type":"array","items":{"$ref":"#/$defs/edit"}}},
	"$defs":{"edit":{"type":"object","properties":{"oldText":{"type":"string"}}}}}`

func newServer() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "test"}, nil)
	text := func(text string) *mcp.CallToolResult {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
	}
	add := func(tool *mcp.Tool, do func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult) {
		if tool.InputSchema == nil {
			tool.InputSchema = json.RawMessage(`{"type":"object"}`)
		}
		server.AddTool(tool, func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) { return do(ctx, r), nil })
	}
	simple := func(name string, do func() string) {
		add(&mcp.Tool{Name: name}, func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult { return text(do()) })
	}
	add(&mcp.Tool{Name: "editFile", Description: "Edits.", InputSchema: json.RawMessage(editSchema)},
		func(_ context.Context, r *mcp.CallToolRequest) *mcp.CallToolResult {
			return text(string(r.Params.Arguments))
		})
	size := &mcp.Tool{Name: "size", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}
	size.OutputSchema = json.RawMessage(`{"type":"object","properties":{"totalBytes":{"type":"integer"}}}`)
	add(size, func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult {
		const structured = `{"totalBytes":9007199254740993,"odd one":[]}`
		result := text(structured)
		result.StructuredContent = json.RawMessage(structured)
		return result
	})
	add(&mcp.Tool{Name: "fail"}, func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult {
		result := text("no such file")
		result.IsError = true
		return result
	})
	add(&mcp.Tool{Name: "trace"}, func(_ context.Context, r *mcp.CallToolRequest) *mcp.CallToolResult {
		return text(fmt.Sprint(r.Params.Meta["traceparent"]))
	})
	var meeting sync.WaitGroup
	meeting.Add(3)
	simple("meet", func() string {
		meeting.Done()
		meeting.Wait()
		return "met"
	})
	simple("grow", func() string {
		simple("grown", func() string { return "new" })
		return ""
	})
	simple("environment", func() string { return strings.Join(os.Environ(), " ") })
	simple("spawn", func() string {
		sleeper := exec.Command("sleep", "600")
		is.Must(0, sleeper.Start())
		return strconv.Itoa(sleeper.Process.Pid)
	})
	simple("die", func() string {
		os.Exit(3)
		return ""
	})
	simple("chatter", func() string {
		fmt.Println("debug: {hello}")
		return "said"
	})
	simple("huge", func() string { return strings.Repeat("x", 17<<20) })
	var cancelled atomic.Int32
	add(&mcp.Tool{Name: "wait"}, func(ctx context.Context, _ *mcp.CallToolRequest) *mcp.CallToolResult {
		<-ctx.Done()
		cancelled.Add(1)
		return text("")
	})
	simple("cancelled", func() string { return fmt.Sprint(cancelled.Load()) })
	server.AddTool(&mcp.Tool{Name: "quota", InputSchema: json.RawMessage(`{"type":"object"}`)}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return nil, &jsonrpc.Error{Code: -32000, Message: "over the quota"}
	})
	simple("9lives", func() string { return "" })
	return server
}

type hosted struct {
	*object.Executable
	t *testing.T
}

func host(t *testing.T, config mcphost.Config) hosted {
	exe := is.Must(object.Start(object.Config{Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() { is.OK(t, exe.Close()) })
	config.Name = "files"
	is.OK(t, mcphost.Host(exe, config))
	return hosted{exe, t}
}

func childConfig() mcphost.Config {
	return mcphost.Config{Command: []string{is.Must(os.Executable())}, Env: []string{serverVariable + "=1", "GORACE=atexit_sleep_ms=0"}}
}

func (h hosted) ask(ctx context.Context, content string) (kqml.Value, error) {
	files, err := h.Find(ctx, "files")
	if err != nil {
		return kqml.Value{}, err
	}
	reply, err := files.Ask(ctx, kqml.NewMessage(kqml.Request, kqml.MustParse(content)))
	return reply.Content(), err
}

func (h hosted) text(content string) string { return is.Must(h.ask(h.t.Context(), content)).Text() }

func (h hosted) fails(content string, want error, words ...string) {
	h.t.Helper()
	is.Failure(h.t, is.Err(h.ask(h.t.Context(), content)), want, words...)
}

func byCommandAndByURL(t *testing.T, test func(*testing.T, hosted)) {
	t.Run("command", func(t *testing.T) { test(t, host(t, childConfig())) })
	t.Run("url", func(t *testing.T) {
		server := newServer()
		handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
		site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			is.Equal(t, r.Header.Get("X-Key"), "k")
			handler.ServeHTTP(w, r)
		}))
		t.Cleanup(site.Close)
		test(t, host(t, mcphost.Config{URL: site.URL, Headers: map[string]string{"X-Key": "k"}}))
	})
}

func TestToolsAreDescribedAsASubprotocol(t *testing.T) {
	h := host(t, childConfig())
	d := is.Must(subprotocol.Describe(t.Context(), h.Local("files"), "files"))
	edit, _ := d.Operation("editFile")
	var arguments []string
	for _, a := range edit.Arguments {
		arguments = append(arguments, strings.TrimSpace(fmt.Sprint(a.Name, " ", a.Type, " ", a.Required, " ", a.Doc)))
	}
	is.Equal(t, arguments, []string{
		"N integer false", "dryRun boolean false", "edits (list (record :oldText string)) false", "extra any false",
		"filePath string true Which file.", "max-lines (optional integer) false", "n-2 integer false",
	})
	size, _ := d.Operation("size")
	is.Equal(t, fmt.Sprint(edit.Verb, " ", edit.Doc, " ", size.Verb, " ", size.Result), "achieve Edits. ask-one (record :totalBytes integer)")

	type file struct {
		FilePath string `kqml:"filepath"`
	}
	typed := object.Achieve[file, string](object.NewSubprotocol("files"), "editfile")
	is.Equal(t, is.Must(typed.Call(t.Context(), h.Local("files"), file{"a"})), `{"filePath":"a"}`)
}

func TestArgumentsKeepTheServersSpelling(t *testing.T) {
	byCommandAndByURL(t, func(t *testing.T, h hosted) {
		is.Equal(t, h.text(`(EDITFILE :FILEPATH "a\"b" :DRYRUN t :MAX-LINES 9007199254740993 :N 1 :N-2 2 :EDITS ((:OLDTEXT x)) :EXTRA (:Kept (1 nil)))`),
			`{"filePath":"a\"b","dryRun":true,"max lines":9007199254740993,"N":1,"n":2,"edits":[{"oldText":"x"}],"extra":{"Kept":[1,null]}}`)
		is.Equal(t, is.Must(h.ask(t.Context(), "(size)")).String(), "(:totalBytes 9007199254740993 :odd-one ())")
		h.fails(`(editFile)`, object.ErrBadArgument, "needs :filePath")
		h.fails(`(editFile :filePath "a" :dry-run t)`, object.ErrBadArgument, ":dry-run", ":dryRun")
		h.fails(`(editFile :filePath "a" :n x)`, object.ErrBadArgument, "N: expected integer")
		h.fails(`(fail)`, mcphost.ErrTool, "no such file")

		const traceparent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
		is.Equal(t, is.Must(h.ask(object.WithTrace(t.Context(), traceparent, ""), "(trace)")).Text(), traceparent)
	})
}

func TestCallsRunSideBySide(t *testing.T) {
	byCommandAndByURL(t, func(t *testing.T, h hosted) {
		var calls errgroup.Group
		for range 3 {
			calls.Go(func() error { return is.Err(h.ask(t.Context(), "(meet)")) })
		}
		is.OK(t, calls.Wait())
	})
}

func TestCallsAreBounded(t *testing.T) {
	config := childConfig()
	config.Parallel = 1
	h := host(t, config)
	is.Must(h.Local("files").Start(t.Context(), kqml.MustParseMessage("(request :content (meet))")))
	h.fails("(size)", object.ErrBusy, "limit is 1")
}

func TestANewToolBecomesAnOperation(t *testing.T) {
	byCommandAndByURL(t, func(t *testing.T, h hosted) {
		h.text("(grow)")
		is.Eventually(t, "the tool is there", func() bool { return is.Err(h.ask(t.Context(), "(grown)")) == nil })
	})
}

func isRunning(pid int) bool {
	state, _ := exec.Command("ps", "-o", "stat=", "-p", strconv.Itoa(pid)).Output() // It fails if there is none.
	return len(state) > 0 && state[0] != 'Z' && !errors.Is(syscall.Kill(pid, 0), syscall.ESRCH)
}

func TestAServerThatDiesFailsItsCallsAndIsStartedAgain(t *testing.T) {
	h := host(t, childConfig())
	orphan := is.Must(strconv.Atoi(h.text("(spawn)")))
	open := is.Must(h.Local("files").Start(t.Context(), kqml.MustParseMessage("(request :content (meet))")))
	h.fails("(die)", object.ErrUnreachable)
	is.Failure(t, is.Err(open.Next(t.Context())), object.ErrUnreachable)
	is.Eventually(t, "it is back", func() bool { return is.Err(h.ask(t.Context(), "(size)")) == nil })
	is.Eventually(t, "what it had started has ended", func() bool { return !isRunning(orphan) })

	last := is.Must(strconv.Atoi(h.text("(spawn)")))
	is.Equal(t, isRunning(last), true)
	is.OK(t, h.Close())
	is.Eventually(t, "its group has ended", func() bool { return !isRunning(last) })
}

func TestAServerGetsOnlyTheVariablesThatItIsGiven(t *testing.T) {
	t.Setenv("SHOP_PASSWORD", "hunter2")
	t.Setenv("SHOP_REGION", "north")
	config := childConfig()
	config.Env = append(config.Env, "SHOP_REGION")
	environment := host(t, config).text("(environment)")
	is.Mentions(t, environment, "PATH=", "SHOP_REGION=north")
	is.Equal(t, strings.Contains(environment, "hunter2"), false)
}

func TestAServerThatCannotStartSaysWhy(t *testing.T) {
	h := host(t, mcphost.Config{Command: []string{"sh", "-c", "exit 7"}})
	h.fails("(size)", object.ErrUnreachable, "exited with 7")
	status := is.Must(object.AskStatus.Call(t.Context(), h.Local("resident"), struct{}{}))
	is.Mentions(t, fmt.Sprint(status.Problems), "files is down")
	is.Failure(t, mcphost.Host(h.Executable, mcphost.Config{Name: "other", Command: []string{"no-such-program"}}), exec.ErrNotFound)
	is.Failure(t, mcphost.Host(h.Executable, mcphost.Config{Name: "other", URL: "ftp://x"}), nil, "http://")
}

func TestWhatGoesWrongWithOneCallHarmsNoOther(t *testing.T) {
	h := host(t, childConfig())
	waiting := is.Must(h.Local("files").Open(t.Context(), kqml.MustParseMessage("(request :content (wait))")))
	is.Equal(t, h.text("(chatter)"), "said")
	h.fails("(huge)", object.ErrLimit)
	h.fails("(quota)", object.ErrFailed, "over the quota")
	is.Equal(t, h.text("(cancelled)"), "0")
	waiting.Close()
	is.Eventually(t, "the server has heard of the discard", func() bool { return h.text("(cancelled)") == "1" })
}

func TestTheURLsPathIsNotShown(t *testing.T) {
	site := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer site.Close()
	_, err := host(t, mcphost.Config{URL: site.URL + "/s/hunter2/mcp"}).ask(t.Context(), "(size)")
	is.Failure(t, err, object.ErrUnreachable, site.URL)
	is.Equal(t, strings.Contains(err.Error(), "hunter2"), false)
}
