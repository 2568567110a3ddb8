//go:build unix

package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bondkqml/bond/internal/testing/cmdtest"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object/objecttest"
)

// npmFolder returns a copy of testdata/mcp in which npm install has been run.
func npmFolder(t *testing.T) string {
	folder := os.Getenv("BOND_NPM")
	if folder == "" {
		is.Missing(t, "the packages of testdata/mcp, in the folder that BOND_NPM names")
	}
	return folder
}

func writeConfig(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "bond.toml")
	is.OK(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func dialAgent(t *testing.T, url string) *objecttest.Agent {
	return objecttest.NewAgent(t, is.Must(net.Dial("tcp", strings.TrimPrefix(url, "tcp://"))))
}

func post(t *testing.T, url, token, body string) string {
	request := is.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body)))
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	is.OK(t, err)
	defer response.Body.Close()
	return fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(is.Must(io.ReadAll(response.Body)))))
}

func TestTheOfficialClientsUseTheDemosObjects(t *testing.T) {
	t.Parallel()
	folder := npmFolder(t)
	expose := []string{"--expose", "counter", "--expose", "echo", "--expose", "account/*"}
	for _, library := range []string{"sdk", "client"} {
		for _, way := range []string{"http", "stdio"} {
			t.Run(library+"/"+way, func(t *testing.T) {
				server, url := serving(t, append([]string{"--demo", "--http", ":0"}, expose...)...)
				target := []string{server.Err.After("listening on ") + "/mcp"}
				if way == "stdio" {
					target = append([]string{is.Must(exec.LookPath("bondexec")), "mcp", "--to", url}, expose...)
				}
				node := cmdtest.Start(t, exec.Command("node", append([]string{filepath.Join(folder, "assistant.js"), library}, target...)...))
				said := node.Out.Rest()
				node.Done()
				is.Equal(t, said, `account_deposit account_deposit-later account_get account_transfer counter_add counter_get echo_echo echo_get
{"result":2}
{"result":{"a b":[null,"\") (exit"]}}
{"result":5}
[overdrawn] the balance is 5, which is less than 6
{"balance":5}
bond://objects/counter
`)
				server.Terminate()
			})
		}
	}
}

func TestAPlainAgentReadsAFileThroughTheReferenceServer(t *testing.T) {
	t.Parallel()
	program := filepath.Join(npmFolder(t), "node_modules", ".bin", "mcp-server-filesystem")
	files := is.Must(filepath.EvalSymlinks(t.TempDir()))
	path := filepath.Join(files, "a.txt")
	is.OK(t, os.WriteFile(path, []byte("Grüße, \"Ann\""), 0o600))
	server, url := serving(t, "--config", writeConfig(t, fmt.Sprintf("[[mcp]]\nname = \"files\"\ncommand = [%q, %q]\n", program, files)))

	agent := dialAgent(t, url)
	agent.Send(fmt.Sprintf(`(REQUEST :RECEIVER FILES :REPLY-WITH Q :CONTENT (EDIT_FILE :PATH %q :EDITS ((:OLDTEXT "Ann" :NEWTEXT "Bob")) :DRYRUN NIL))`, path))
	is.Equal(t, agent.Receive().Verb(), kqml.Reply)
	agent.Send(fmt.Sprintf(`(REQUEST :RECEIVER FILES :REPLY-WITH Q :CONTENT (READ_TEXT_FILE :PATH %q))`, path))
	is.Equal(t, agent.Receive().Content().Get(":content").Text(), "Grüße, \"Bob\"")
	agent.Send(`(request :receiver files :reply-with q :content (read_text_file :path "/"))`)
	is.Mentions(t, agent.Receive().String(), ":code tool-error", "outside allowed directories")
	is.Mentions(t, printed(t, "describe", "--to", url, "files"), "read_text_file", ":dryRun")
	is.Mentions(t, printed(t, "ask", "--to", url, "files", "read_text_file", ":path", kqml.String(path).String()), "Grüße")
	server.Terminate()
}

func TestAConfigurationExposesAnAgent(t *testing.T) {
	t.Parallel()
	server, url := serving(t, "--config", writeConfig(t, `
http = ":0"
expose = ["parser"]

[[agent]]
name = "parser"

[[agent.operation]]
name = "parse"
arguments = [{ name = "text", type = "string", required = true }]
result = "(list string)"
`))
	parse := server.Err.After("listening on ") + "/objects/parser/parse"
	is.Mentions(t, post(t, parse, "", `{"text":"a b"}`), "404", "unknown-receiver")

	parser := dialAgent(t, url)
	parser.Send("(register :name parser) (ask-one :receiver resident :reply-with q :content (status))")
	parser.Receive()
	answer := make(chan string)
	go func() { answer <- post(t, parse, "", `{"text":"a b"}`) }()
	asked := parser.Receive()
	is.Equal(t, asked.Content().String(), `(parse :text "a b")`)
	parser.Send(fmt.Sprintf("(reply :receiver %v :in-reply-to %v :content (a b))", asked.Get(kqml.Sender), asked.Get(kqml.ReplyWith)))
	is.Equal(t, <-answer, `200 ["a","b"]`)
	server.Terminate()
}

func TestATokenFromKeysOpensTheGateway(t *testing.T) {
	t.Parallel()
	authority := filepath.Join(t.TempDir(), "authority")
	printed(t, "keys", "init", "--authority", authority)
	token := strings.TrimSpace(printed(t, "keys", "token", "--authority", authority, "assistant"))
	config := writeConfig(t, "[trust]\nrecheck = \"1ms\"\n[[trust.allow]]\nidentity = \"assistant\"\nobject = \"counter\"\n")
	server, _ := serving(t, "--demo", "--authority", authority, "--config", config, "--http", ":0", "--expose", "counter")
	add := server.Err.After("listening on ") + "/objects/counter/add"
	is.Mentions(t, post(t, add, "", `{"n":1}`), "401")
	is.Equal(t, post(t, add, token, `{"n":1}`), "200 1")
	printed(t, "keys", "revoke", "--authority", authority, "assistant")
	is.Eventually(t, "the token is refused", func() bool { return strings.Contains(post(t, add, token, `{"n":0}`), "revoked") })
	server.Terminate()
}

func TestMCPAnswersAllThatCameBeforeItsInputEnded(t *testing.T) {
	t.Parallel()
	server, url := serving(t, "--demo")
	cmd := bondexec("mcp", "--to", url, "--expose", "sleeper")
	cmd.Stdin = strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
not a message
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"sleeper_sleep","arguments":{"ms":50}}}
`)
	client := cmdtest.Start(t, cmd)
	is.Mentions(t, client.Out.Rest(), `"structuredContent":{"result":"awake"}`)
	client.Done()
	server.Terminate()
}
