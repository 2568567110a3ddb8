package scheduling_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bondkqml/bond/directory"
	"github.com/bondkqml/bond/internal/testing/is"
	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
	"github.com/bondkqml/bond/object/objecttest"
	"github.com/bondkqml/bond/subprotocol/scheduling"
)

type job struct {
	Tag  string
	For  time.Duration
	With kqml.Value `kqml:",omitempty"`
	Fail string
}

type product struct {
	By   string
	With kqml.Value `kqml:",omitempty"`
}

var (
	work       = object.Achieve[job, product](object.NewSubprotocol("working"), "work")
	workerKind = is.Must(object.NewKind("worker", object.HandleLater(work, (*worker).work)))
	bidderKind = is.Must(object.NewKind("bidder", object.Extends(workerKind), object.Handle(scheduling.Bid, (*worker).bid)))
)

// A worker with a cost bids. One with room takes only so many jobs at once.
type worker struct {
	Skill      string `kqml:"skill"`
	cost       float64
	room, busy int
	declines   error
	world      *world
}

func (w *worker) bid(context.Context, scheduling.Call) (scheduling.Offer, error) {
	return scheduling.Offer{Cost: w.cost}, w.declines
}

func (w *worker) work(ctx context.Context, j job, reply object.Reply[product]) error {
	if w.room > 0 && w.busy == w.room {
		return object.ErrBusy
	}
	wanted, err := reply.Keep()
	self := object.Self(ctx)
	w.busy++
	w.world.note("%s starts %s", self.Name(), j.Tag)
	if parent, state := object.TraceOf(ctx); parent != "" {
		w.world.note("%s is traced by %s %s", j.Tag, parent, state)
	}
	self.Executable().Go(func(closing context.Context) {
		select {
		case <-time.After(j.For):
		case <-wanted.Done():
			w.world.note("%s drops %s", self.Name(), j.Tag)
			return
		}
		_ = self.Do(closing, func(context.Context) error { w.busy--; return nil })
		w.world.note("%s ends %s", self.Name(), j.Tag)
		if j.Fail != "" {
			reply.Fail(object.Code(j.Fail).Errorf("it went wrong"))
		} else {
			_ = reply.Send(product{self.Name(), j.With})
		}
	})
	return err
}

// A world has a hub with the directory, a host for the scheduler, a client, and workers.
type world struct {
	*testing.T
	*objecttest.Network
	config    scheduling.Config
	hub, host *object.Executable
	scheduler *object.Shadow

	mu  sync.Mutex
	log []string
}

func inWorld(t *testing.T, config scheduling.Config, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, Network: objecttest.NewNetwork(t, 1), config: config}
		w.hub = w.start("hub", directory.Config{Central: true})
		w.startScheduler()
		w.scheduler = is.Must(w.Start(object.Config{Name: "client"}).Connect(t.Context(), w.host.URLs()[0])).Shadow(scheduling.Name)
		test(w)
	})
}

func (w *world) start(name string, d directory.Config) *object.Executable {
	limits := object.Limits{Drain: time.Millisecond} // A provider that closes is as good as killed.
	if name == "host" {
		limits = object.Limits{}
	}
	exe := w.Start(object.Config{Name: name, Logger: slog.New(slog.DiscardHandler), Limits: limits})
	is.OK(w, is.Must(directory.Host(exe, d)).Sync(w.Context()))
	return exe
}

func (w *world) startScheduler() {
	w.host = w.start("host", directory.Config{URL: w.hub.URLs()[0]})
	is.Must(scheduling.Host(w.host, w.config))
}

func (w *world) restartScheduler(after time.Duration) {
	is.OK(w, w.host.Close())
	time.Sleep(after)
	w.startScheduler()
}

// hire gives a worker the executable NAME-host.
func (w *world) hire(name string, state worker) *object.Executable {
	exe, kind := w.start(name+"-host", directory.Config{URL: w.hub.URLs()[0]}), workerKind
	state.world = w
	if state.cost > 0 {
		kind = bidderKind
	}
	is.Must(exe.Add(name, kind, &state))
	time.Sleep(time.Second)
	return exe
}

func (w *world) note(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.log = append(w.log, fmt.Sprintf(format, args...))
}

// noted returns what the workers have done that mentions the text, in order.
func (w *world) noted(text string) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(append([]string{}, w.log...), func(line string) bool { return !strings.Contains(line, text) })
}

// contract takes the tasks as KQML, in which ANY is a requirement that every worker meets.
func contract(tasks string) (c scheduling.Contract) {
	text := "(:name c " + strings.ReplaceAll(tasks, "ANY", ":needs ((speaks working))") + ")"
	is.Must(0, kqml.UnmarshalStrict(kqml.MustParse(text), &c))
	return c
}

func (w *world) submit(tasks string) scheduling.Ref {
	w.Helper()
	ref, err := scheduling.Submit.Call(w.Context(), w.scheduler, contract(tasks))
	is.OK(w, err)
	return ref
}

// follow returns the news of each task, and under "" that of the contract.
func (w *world) follow(ref scheduling.Ref) map[string]string {
	news := map[string]string{}
	for p, err := range scheduling.Follow(w.Context(), w.scheduler, ref) {
		provider, _, _ := strings.Cut(string(is.Must(p, err).Provider), "@")
		news[string(p.Task)] += strings.Join(strings.Fields(fmt.Sprint(p.State, " ", provider, " ", p.Reason)), " ") + ";"
	}
	return news
}

func (w *world) result(ref scheduling.Ref, task kqml.Symbol) string {
	return is.Must(scheduling.AskResult.Call(w.Context(), w.scheduler, scheduling.TaskRef{Ref: ref, Task: task})).String()
}

func (w *world) states(ref scheduling.Ref) string {
	status := is.Must(scheduling.AskStatus.Call(w.Context(), w.scheduler, ref))
	text := string(status.State) + ":"
	for _, t := range status.Tasks {
		text += " " + string(t.State)
	}
	return text
}
