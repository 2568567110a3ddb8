package dispatch_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bondkqml/bond/internal/events/dispatch"
	"github.com/bondkqml/bond/internal/testing/is"
)

// tree draws the one group's tree: a(b c(d)), with a relay in capitals.
func (s *scene) tree() string {
	var drawn []string
	for _, m := range s.machines {
		if m.process != nil {
			for _, view := range m.Overview().Trees {
				drawn = append(drawn, draw(view.Tree, view.Tree[0]))
			}
		}
	}
	return strings.Join(drawn, " and ")
}

func draw(tree dispatch.Tree, top dispatch.Branch) string {
	var children []string
	for _, b := range tree {
		if b.Parent == top.Name {
			children = append(children, draw(tree, b))
		}
	}
	if !top.Member {
		top.Name = strings.ToUpper(top.Name)
	}
	if len(children) == 0 {
		return top.Name
	}
	return top.Name + "(" + strings.Join(children, " ") + ")"
}

// group has a client subscribe at each of the named dispatchers, in turn.
func (s *scene) group(names string) map[string]*client {
	members := map[string]*client{}
	for _, name := range strings.Split(names, "") {
		members[name] = s.client(name, ticks)
	}
	return members
}

// route publishes a tick, and returns each edge that it crossed, by whatever message.
func (s *scene) route(from *client) string {
	var edges []string
	s.sent = func(from, to string, m dispatch.Message) {
		if m.Carry != nil || m.Replay != nil {
			edges = append(edges, from+to)
		} else {
			s.t.Errorf("an event made %s tell %s %+v", from, to, m)
		}
	}
	s.tick(from, 1)
	s.sent = nil
	slices.Sort(edges)
	return strings.Join(edges, " ")
}

func TestOnlyATreeCarriesItsEvents(t *testing.T) {
	s := newScene(t, 20, dispatch.Limits{})
	outsider := s.client("j")
	is.Equal(t, s.route(outsider), "")

	members := s.group("atcegik")
	is.Equal(t, s.tree(), "a(c(g i k) e t)")
	is.Equal(t, s.route(outsider), "ac ae at cg ci ck ja")
	is.Equal(t, s.route(members["g"]), "ae at ca ci ck gc")
	for _, m := range s.machines {
		want := map[bool]int64{true: 2}[members[m.name] != nil] - map[bool]int64{true: 1}[m.name == "g"]
		is.Equal(t, m.Overview().Carried+m.Overview().Fetched, want)
	}
	for _, c := range members {
		s.expect(c, 2, 3)
	}
}

func TestEquivalentSubscriptionsShareATree(t *testing.T) {
	s := newScene(t, 3, dispatch.Limits{})
	s.client("b", "rule one onAgvent tick, tock where n > 1 and n < 5")
	s.client("c", "rule two onEvent TOCK, tick where (n<5.0) and n > 1")
	is.Equal(t, s.tree(), "b(c)")
}

func TestLeavesInnerNodesAndLeadersLeave(t *testing.T) {
	s := newScene(t, 8, dispatch.Limits{})
	members, outsider := s.group("abcdef"), s.client("h")
	for _, step := range []struct{ leaver, tree, route string }{
		{"d", "a(b(e f) c)", "ab ac be bf ha"},
		{"b", "a(B(e f) c)", "ab ac be bf ha"},
		{"a", "c(A(B(e f)))", "ab be bf ca hc"},
		{"e", "c(A(B(f)))", "ab bf ca hc"},
		{"f", "c", "hc"},
		{"c", "", ""},
	} {
		had := s.ticks
		members[step.leaver].wish(ticks, false, func() {})
		s.run(time.Second)
		if step.tree == "" {
			s.run(time.Minute)
		}
		is.Equal(t, s.tree(), step.tree)
		is.Equal(t, s.route(outsider), step.route)
		s.expect(members[step.leaver], 1, had)
	}
}

func TestRivalLeadersMerge(t *testing.T) {
	s := newScene(t, 6, dispatch.Limits{})
	s.partition(s.machines[3:]...)
	s.run(5 * time.Second)
	members := s.group("abef")
	is.Equal(t, s.tree(), "a(b) and e(f)")
	s.tick(members["a"], 1)
	s.partition()
	s.run(3 * time.Second)
	is.Equal(t, s.tree(), "e(a b f)")
	is.Equal(t, s.route(members["a"]), "ae eb ef")
	s.expect(members["b"], 1, 2)
}

func TestATreeIsRepaired(t *testing.T) {
	for victim, want := range map[string]string{"b": "a(c(f) d e)", "a": "b(c(f) d e)"} {
		s := newScene(t, 7, dispatch.Limits{})
		members, outsider := s.group("abcdef"), s.client("g")
		s.byName[victim].crash()
		s.tick(outsider, 1)
		s.run(3 * time.Second)
		is.Equal(t, s.tree(), want)
		is.Equal(t, strings.Count(s.route(outsider), " ")+1, 5)

		s.byName[victim].start()
		s.run(3 * time.Second)
		members[victim].moveIn(s.byName[victim])
		s.run(time.Second)
		for _, c := range members {
			s.expect(c, 1, 2)
		}
	}
}

func TestGroupsFormAcrossACutInTheGraph(t *testing.T) {
	s := newScene(t, 5, dispatch.Limits{})
	s.byName["c"].crash()
	s.run(2 * time.Second)
	sub := s.client("a", ticks)
	s.tick(s.client("e"), 1)
	s.expect(sub, 1, 1)
}

func TestANewcomerLetsAnEndedGroupRest(t *testing.T) {
	s := newScene(t, 2, dispatch.Limits{})
	s.byName["b"].crash()
	s.client("a", ticks).wish(ticks, false, func() {})
	s.run(2 * time.Second)
	s.byName["b"].start()
	s.run(2 * time.Second)
	s.checkQuiet(t)
}

func TestAnOddRecordDoesNotGoRoundForEver(t *testing.T) {
	for _, term := range []int64{math.MinInt64, 0, 1, 9, math.MaxInt64 - 1, math.MaxInt64} {
		for _, leader := range []string{"a", "b", "c"} {
			for _, ended := range []bool{false, true} {
				s := newScene(t, 3, dispatch.Limits{})
				var record dispatch.Record
				s.sent = func(_, _ string, m dispatch.Message) {
					if m.Announce != nil {
						record = *m.Announce
					}
				}
				s.group("ac")
				record.Term, record.Leader, record.Ended = term, leader, ended
				sent := 0
				s.sent = func(string, string, dispatch.Message) {
					sent++
					if sent > 200 {
						t.Fatalf("they go on talking after %+v", record)
					}
				}
				b := s.byName["b"].process
				b.do(func() { b.Receive("a", dispatch.Message{Announce: new(record)}) })
				s.run(10 * time.Second)
			}
		}
	}
}

// The teller may know a head from another group's chunk, and not have passed it along this tree.
func TestNewsOfAHeadGoesBackToItsTeller(t *testing.T) {
	s := newScene(t, 2, dispatch.Limits{})
	s.client("a", ticks)
	s.client("b", ticks)
	b, echoes := s.byName["b"], 0
	s.sent = func(from, _ string, m dispatch.Message) {
		if from == "b" && m.Heads != nil {
			echoes++
		}
	}
	head := dispatch.Head{Origin: "c/1", Position: dispatch.Position{Seq: 1, Count: 1}, At: 1e9}
	b.receive("a", dispatch.Message{Heads: &dispatch.Heads{Group: s.byName["a"].Overview().Trees[0].Group, Heads: []dispatch.Head{head}}})
	s.run(time.Second)
	is.Equal(t, echoes, 1)
}
