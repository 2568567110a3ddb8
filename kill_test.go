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
	"time"

	"github.com/bondkqml/bond"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/patterns/pubsub"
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
		durable := checkpoint.Of[tally]{Kind: tallyKind("durable"), Durable: true}
		bond.Main(bond.Config{Store: checkpoint.Config{Kinds: []checkpoint.Kind{durable}}}, checkpoint.Of[tally]{Kind: tallyKind("checkpointed")})
	}
	m.Run()
}

func startProcess(t *testing.T, args ...string) (process *exec.Cmd, url string) {
	process = exec.Command(is.Must(os.Executable()), args...)
	process.Env = append(os.Environ(), asServer+"=1")
	stderr := is.Must(process.StderrPipe())
	is.OK(t, process.Start())
	t.Cleanup(func() { _, _ = process.Process.Kill(), process.Wait() })
	var said []string
	for lines := bufio.NewScanner(stderr); lines.Scan(); said = append(said, lines.Text()) {
		if url, listening := strings.CutPrefix(lines.Text(), "listening on "); listening {
			return process, url
		}
	}
	t.Fatalf("the server said %q", said)
	return nil, ""
}

func TestAKilledServerHasEveryAcknowledgedState(t *testing.T) {
	const writers = 12
	kills := is.Scaled(12, 50)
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

// Events stream from one dispatcher to another, and each in turn is killed. Both
// clients carry on at whatever port the new process has.
func TestAKilledDispatcherHasEveryAcknowledgedEvent(t *testing.T) {
	type tick struct{ N int }
	kills := is.Scaled(8, 20)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	random, dirs := rand.New(rand.NewPCG(1, 2)), [2]string{t.TempDir(), t.TempDir()}
	var processes [2]*exec.Cmd
	var urls [2]string
	start := func(i int) {
		args := []string{"--listen", ":0", "--dispatcher", "--data", dirs[i]}
		if urls[1-i] != "" {
			args = append(args, "--neighbor", urls[1-i])
		}
		processes[i], urls[i] = startProcess(t, args...)
	}
	start(0)
	start(1)
	exe := is.Must(object.Start(object.Config{Logger: slog.New(slog.DiscardHandler)}))
	defer exe.Close()
	clients := [2]*pubsub.Client{is.Must(pubsub.Connect(ctx, exe, urls[0])), is.Must(pubsub.Connect(ctx, exe, urls[1]))}
	publisher, subscriber := clients[0], clients[1]
	is.OK(t, subscriber.Subscribe(ctx, "(tick . *)"))

	sent, received := 0, 0
	receive := func(through int) {
		for ; received < through; received++ {
			is.Equal(t, is.Must(subscriber.Next(ctx)).String(), fmt.Sprintf("(tick :n %d)", received+1))
		}
	}
	for range kills {
		for range 1 + random.IntN(200) {
			sent++
			is.OK(t, publisher.Send(ctx, tick{sent}))
			if random.IntN(30) == 0 {
				is.OK(t, publisher.Flush(ctx)) // then the publisher no longer has them
			}
		}
		receive(received + random.IntN(sent-received))
		victim := random.IntN(2)
		is.OK(t, processes[victim].Process.Kill())
		_ = processes[victim].Wait() // it reports the signal
		start(victim)
		is.OK(t, clients[victim].MoveIn(ctx, urls[victim]))
	}
	sent++
	is.OK(t, publisher.Publish(ctx, tick{sent}))
	receive(sent)
}
