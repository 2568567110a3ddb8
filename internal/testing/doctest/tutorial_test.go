package doctest

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/bondkqml/bond/internal/testing/is"
)

const tutorial = "docs/tutorial.md"

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"nc": netcat}) }

// netcat is nc -N HOST PORT, which not every machine has.
func netcat() {
	conn := is.Must(net.Dial("tcp", net.JoinHostPort(os.Args[2], os.Args[3]))).(*net.TCPConn)
	is.Must(io.Copy(conn, os.Stdin))
	_ = conn.CloseWrite() // the answer tells
	is.Must(io.Copy(os.Stdout, conn))
}

// install stands in for go install ./cmd/..., which would link both programs anew
// each time. go run keeps them in the build cache.
const install = `for c in bondexec bondmon; do go -C "$CHECKOUT" run -exec "sh -c 'cp \"\$0\" \"\$GOBIN\"'" ./cmd/$c; done`

// offline stands in for go mod tidy, which wants the network for the tests of
// dependencies. With the checkout's sums, -mod=mod adds the same requirements.
const offline = `go() { if [ "$*" = "mod tidy" ]; then cp "$CHECKOUT/go.sum" . && command go list -mod=mod ./...; else command go "$@"; fi; }`

var fileName = regexp.MustCompile(`^(?://|#) (\S+)\n`)

// TestTutorial saves each file of the tutorial and types each command, with
// other ports, and expects what the page shows. There, … stands for any text.
func TestTutorial(t *testing.T) {
	t.Parallel()
	watchSources(t)
	bin, port := t.TempDir(), freePort(t, 20000)
	sh := startShell(t, "PATH="+bin+":"+os.Getenv("PATH"), "CHECKOUT="+root, "BOND_URL=127.0.0.1:"+port, "BOND_IDENTITY=",
		"GOBIN="+bin, "GOFLAGS=-buildvcs=false -ldflags=-s", "GOPROXY=off", "GOWORK=off") // -s saves time in linking
	sh.run(install, "")
	sh.run(offline, "")

	here := strings.NewReplacer("6200", port, "6280", freePort(t, 25000), "/path/to/bond", `"$CHECKOUT"`)
	for _, b := range readPage(t, tutorial).blocks {
		text := here.Replace(b.text)
		if name := fileName.FindStringSubmatch(text); name != nil {
			is.OK(t, os.WriteFile(filepath.Join(sh.dir, "shop", name[1]), []byte(text), 0o600))
			continue
		}
		if !strings.HasPrefix(text, "$ ") {
			t.Fatalf("%s:%d: a block must start with a file's name or with a command", tutorial, b.line)
		}
		for _, step := range strings.Split("\n"+strings.TrimSuffix(text, "\n"), "\n$ ")[1:] {
			command, output, _ := strings.Cut(step, "\n")
			sh.run(command, output)
		}
	}
}

// freePort looks below the ports that the system hands out, so that no other test
// is given this one while the tutorial's server restarts.
func freePort(t *testing.T, from int) string {
	for range 100 {
		port := strconv.Itoa(from + rand.IntN(5000))
		if l, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			is.OK(t, l.Close())
			return port
		}
	}
	panic(fmt.Sprint("no port is free from ", from))
}
