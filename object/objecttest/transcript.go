package objecttest

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"
)

const updateVariable = "BOND_UPDATE"

// Transcript runs f and compares the messages that cross the network meanwhile
// with a golden file, which has a line for each:
//
//	beta -> alpha (ask-one :receiver counter :reply-with q1 :content (get value))
//
// Heartbeats are left out, a lost message has -x for its arrow, and the labels
// that executables choose are numbered from 1.
//
// With $BOND_UPDATE set, it and [Network.Play] rewrite their files instead of
// checking them. A change of behaviour is then reviewed as a diff.
func (n *Network) Transcript(path string, f func()) {
	n.t.Helper()
	var lines []string
	record := func(to *[]string) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.recording = to
	}
	record(&lines)
	f()
	record(nil)
	n.compare(path, new(labels).hide(strings.Join(lines, "")))
}

func (n *Network) record(p *pipe) {
	text := string(bytes.TrimSpace(p.text))
	if n.recording == nil || text == "(heartbeat)" {
		return
	}
	arrow := "->"
	if p.lost {
		arrow = "-x"
	}
	*n.recording = append(*n.recording, fmt.Sprintf("%s %s %s %s\n", p.from, arrow, p.to, text))
}

// Play acts out a script against a tcp URL, as one or more plain agents, and
// checks that they receive what the script says and nothing else:
//
//	; a comment
//	ann> (ask-one :receiver counter :content (get value))
//	ann< (tell :sender counter :content (value 0))
//	ann> close
//	wait 2s
//
// An agent connects when it is first named. "ann< closed" says that the other
// end hung up. Each step lets some tens of milliseconds pass, so Play belongs inside
// [testing/synctest.Test].
func (n *Network) Play(path, url string) {
	n.t.Helper()
	script, err := os.ReadFile(path)
	if err != nil {
		n.t.Fatal(err)
	}
	p := &play{network: n, url: url, agents: map[string]*Agent{}}
	for line := range strings.Lines(strings.ReplaceAll(string(script), "\r\n", "\n")) {
		p.step(strings.TrimSuffix(line, "\n"))
	}
	n.compare(path, p.result.String())
}

type play struct {
	network *Network
	url     string
	names   []string
	agents  map[string]*Agent // nil once closed
	labels  labels
	result  strings.Builder
}

func (p *play) step(line string) {
	p.network.t.Helper()
	word, rest, _ := strings.Cut(line, " ")
	if strings.HasSuffix(word, "<") {
		return // what is really received takes its place
	}
	p.result.WriteString(line + "\n")
	name, sends := strings.CutSuffix(word, ">")
	pause, err := time.ParseDuration(rest)
	switch {
	case line == "" || line[0] == ';':
		return
	case word == "wait" && err == nil:
		time.Sleep(pause)
	case !sends:
		p.network.t.Fatalf("cannot read the script line %q", line)
	case rest == "close":
		_ = p.agent(name).Close()
		p.agents[name] = nil
	default:
		p.agent(name).Send(p.labels.restore(rest))
	}
	p.collect()
}

func (p *play) agent(name string) *Agent {
	agent, known := p.agents[name]
	if !known {
		p.names = append(p.names, name)
	}
	if agent == nil {
		p.agents[name] = p.network.Dial(name, p.url)
	}
	return p.agents[name]
}

func (p *play) collect() {
	time.Sleep(10 * time.Millisecond)
	for _, name := range p.names {
		if p.agents[name] == nil {
			continue
		}
		messages, open := p.agents[name].Drain(10 * time.Millisecond)
		for _, m := range messages {
			fmt.Fprintf(&p.result, "%s< %s\n", name, p.labels.hide(m.String()))
		}
		if !open {
			fmt.Fprintf(&p.result, "%s< closed\n", name)
			p.agents[name] = nil
		}
	}
}

// labels numbers the random labels of executables in order of appearance.
type labels struct{ short, long map[string]string }

var (
	longLabel  = regexp.MustCompile(`\b(un)?q\d{7,}\b`)
	shortLabel = regexp.MustCompile(`\bq\d{1,6}\b`)
)

func (l *labels) hide(text string) string {
	if l.short == nil {
		l.short, l.long = map[string]string{}, map[string]string{}
	}
	return longLabel.ReplaceAllStringFunc(text, func(long string) string {
		if l.short[long] == "" {
			short := fmt.Sprint("q", len(l.short)+1)
			l.short[long], l.long[short] = short, long
		}
		return l.short[long]
	})
}

func (l *labels) restore(text string) string {
	return shortLabel.ReplaceAllStringFunc(text, func(short string) string {
		if long, ok := l.long[short]; ok {
			return long
		}
		return short
	})
}

func (n *Network) compare(path, got string) {
	n.t.Helper()
	if os.Getenv(updateVariable) != "" {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			n.t.Fatal(err)
		}
		return
	}
	want, err := os.ReadFile(path)
	if err != nil {
		n.t.Fatalf("%v; set %s=1 to write it", err, updateVariable)
	}
	gotLines := strings.Split(got+"(the end)", "\n")
	wantLines := strings.Split(strings.ReplaceAll(string(want), "\r\n", "\n")+"(the end)", "\n")
	for i := range min(len(gotLines), len(wantLines)) {
		if gotLines[i] != wantLines[i] {
			n.t.Errorf("%s:%d:\n got: %s\nwant: %s\nif that is right, set %s=1", path, i+1, gotLines[i], wantLines[i], updateVariable)
			return
		}
	}
}
