//go:build linux

package main

import (
	"bufio"
	"net"
	"sync"
	"time"

	"github.com/bondkqml/bond/kqml"
	"github.com/bondkqml/bond/object"
)

// An agent is a plain connection on which nothing may fail.
type agent struct {
	net.Conn
	answers *kqml.Reader
}

func dialAgent(s *server) agent {
	conn := must(net.DialTimeout("tcp", s.address(), answerTimeout))
	check(conn.SetDeadline(time.Now().Add(5 * time.Minute)))
	return agent{conn, kqml.NewReader(conn)}
}

// exchange sends n messages while it reads the answers.
func (a agent) exchange(n, answers int, message func(i int) string) {
	var writer sync.WaitGroup
	writer.Go(func() {
		w := bufio.NewWriter(a)
		for i := range n {
			must(w.WriteString(message(i)))
		}
		check(w.Flush())
	})
	a.expect(answers)
	writer.Wait()
}

func (a agent) expect(n int) {
	for range n {
		check(object.ErrorOf(must(a.answers.Read())))
	}
}

type agents []agent

func dialAgents(s *server, n int) (all agents) {
	for range n {
		all = append(all, dialAgent(s))
	}
	return all
}

func (all agents) close() {
	for _, a := range all {
		check(a.Close())
	}
}
