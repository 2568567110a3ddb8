package main

import (
	"context"
	"encoding/json"
	"log"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

func liveHeap() float64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// idleObject is the heap that each of a million named objects holds, with its
// name and 8 bytes of state.
func idleObject(system string) float64 {
	objects := 1_000_000
	if *quick {
		objects /= 4
	}
	var add func(name string)
	if system == "bond" {
		exe := startBond(object.Config{})
		add = func(name string) { must(exe.Add(name, echoKind, &echoer{})) }
	} else {
		root := newActorSystem().Root
		add = func(name string) { must(root.SpawnNamed(echoProps, name)) }
	}
	before := liveHeap()
	goroutines := runtime.NumGoroutine()
	for i := range objects {
		add("object-" + strconv.Itoa(i))
	}
	for runtime.NumGoroutine() > goroutines { // actors are still starting
		time.Sleep(time.Millisecond)
	}
	after := liveHeap()
	runtime.KeepAlive(add)
	return (after - before) / float64(objects)
}

const (
	kqmlSample = `(ask-one :receiver counter :reply-with q17 :content (add :n 2 :note "for the weekly stock report"))` + "\n"
	jsonSample = `{"verb":"ask-one","receiver":"counter","reply-with":"q17","content":{"op":"add","n":2,"note":"for the weekly stock report"}}`
)

// parseTime is the nanoseconds to read one message. A kqml.Value is picked apart
// only on demand, so to match json's work this also visits every element.
func parseTime(system string) float64 {
	if system == "json" {
		data := []byte(jsonSample)
		return 1e9 / rate(1, *span, func(int) {
			var v any
			check(json.Unmarshal(data, &v))
		})
	}
	messages := kqml.NewReader(&repeater{text: strings.Repeat(kqmlSample, 100)})
	return 1e9 / rate(1, *span, func(int) {
		if n := atoms(must(messages.Read()).Value()); n != 11 {
			log.Fatalf("the message has 11 words and strings, not %d", n)
		}
	})
}

func atoms(v kqml.Value) (n int) {
	for item := range v.Items() {
		if item.Kind() == kqml.KindList {
			n += atoms(item)
		} else if item.Text() != "" {
			n++
		}
	}
	return n
}

type repeater struct {
	text string
	at   int
}

func (r *repeater) Read(p []byte) (int, error) {
	n := copy(p, r.text[r.at:])
	r.at = (r.at + n) % len(r.text)
	return n, nil
}

// sleeperRate is the messages a second through 1,000 objects whose handlers
// each sleep for a millisecond. Serial is the same handler in a plain loop.
func sleeperRate(system string) float64 {
	ctx := context.Background()
	sleep := func(context.Context, struct{}) (struct{}, error) {
		time.Sleep(time.Millisecond)
		return struct{}{}, nil
	}
	if system == "serial" {
		return rate(1, *span, func(int) { must(sleep(ctx, struct{}{})) })
	}
	nap := object.Achieve[struct{}, struct{}](object.NewSubprotocol("napping"), "nap")
	exe := startBond(object.Config{})
	kind := must(object.NewKind("sleeper", object.HandleFunc(nap, sleep)))
	var sleepers [1000]*object.Shadow
	for i := range sleepers {
		sleepers[i] = must(exe.Add("sleeper-"+strconv.Itoa(i), kind, nil)).Shadow()
	}
	return rate(len(sleepers), *span, func(i int) { must(nap.Call(ctx, sleepers[i], struct{}{})) })
}
