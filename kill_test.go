package bond_test

import (
	"bufio"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/subprotocol/checkpoint"
)

const asServer = "BOND_TEST_SERVER"

var (
	tallying = object.NewSubprotocol("tallying")
	bump     = object.Achieve[struct{}, int](tallying, "bump")
)

// A tally's Text follows from its Count, and its length varies across pages.
type tally struct {
	Count int    `kqml:"count"`
	Text  string `kqml:"text"`
}

func textOf(count int) string { return strings.Repeat(fmt.Sprint(count, " "), count%7*300) }

func tallyKind(name string) *object.Kind {
	return is.Must(object.NewKind(name, object.Handle(bump, func(t *tally, _ context.Context, _ struct{}) (int, error) {
		t.Count++
		t.Text = textOf(t.Count)
		return t.Count, nil
	})))
}

func TestMain(m *testing.M) {
	if os.Getenv(asServer) != "" {
		bond.Main(checkpoint.Of[tally]{Kind: tallyKind("durable"), Durable: true}, checkpoint.Of[tally]{Kind: tallyKind("checkpointed")})
	}
	m.Run()
}

func startProcess(t *testing.T, args ...string) (process *exec.Cmd, url string) {
	process = exec.Command(is.Must(os.Executable()), args...)
	process.Env = append(os.Environ(), asServer+"=1")
	stderr := is.Must(process.StderrPipe())
	is.OK(t, process.Start())
	t.Cleanup(func() { _, _ = process.Process.Kill(), process.Wait() })
	line, _ := bufio.NewReader(stderr).ReadString('\n')
	url, listening := strings.CutPrefix(strings.TrimSpace(line), "listening on ")
	if !listening {
		t.Fatalf("the server said %q", line)
	}
	return process, url
}

func TestAKilledServerHasEveryAcknowledgedState(t *testing.T) {
	const kills, writers = 50, 12
	ctx, random, path := t.Context(), rand.New(rand.NewPCG(1, 2)), filepath.Join(t.TempDir(), "bond.toml")
	config := "listen = [':0']\ndata = 'data'\nlimits.active-objects = 4\n"
	for i := range writers {
		config += fmt.Sprintf("[[object]]\nname = 't%d'\nkind = '%s'\n", i, []string{"durable", "checkpointed"}[i%2])
	}
	is.OK(t, os.WriteFile(path, []byte(config), 0o600))
	client := is.Must(object.Start(object.Config{Logger: slog.New(slog.DiscardHandler)}))
	defer client.Close()

	var acknowledged, sent [writers]int
	for round := 0; ; round++ {
		process, url := startProcess(t, "--config", path)
		link := is.Must(client.Dial(ctx, url))
		for i := range writers {
			s := link.Shadow(fmt.Sprint("t", i))
			count := is.Must(object.Get[int](ctx, s, "count"))
			if count < acknowledged[i] || count > sent[i] || is.Must(object.Get[string](ctx, s, "text")) != textOf(count) {
				t.Fatalf("after kill %d, t%d has the count %d or a torn text; %d was acknowledged and %d sent", round, i, count, acknowledged[i], sent[i])
			}
			acknowledged[i], sent[i] = count, count
		}
		if round == kills {
			return
		}
		acks := make(chan struct{}, 100)
		var writing sync.WaitGroup
		for i := range writers {
			writing.Go(func() {
				for s := link.Shadow(fmt.Sprint("t", i)); ; {
					sent[i]++
					count, err := bump.Call(ctx, s, struct{}{})
					if err == nil && i%2 == 1 {
						_, err = checkpoint.Checkpoint.Call(ctx, s, struct{}{})
					}
					if err != nil {
						is.Failure(t, err, object.ErrUnreachable)
						return
					}
					acknowledged[i] = count
					select {
					case acks <- struct{}{}:
					default:
					}
				}
			})
		}
		for range 1 + random.IntN(cap(acks)) {
			select {
			case <-acks:
			case <-link.Context().Done():
				t.Error("the server died by itself")
			}
		}
		is.OK(t, process.Process.Kill())
		_ = process.Wait() // it reports the signal
		writing.Wait()
	}
}
