//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/bondkqml/bond/kqml"
)

// A vice is one way for a client to misbehave. It returns the limit that it met,
// or "" if it met none before the connection's deadline.
type vice struct {
	name   string
	crowds []int // how many do it at once
	commit func(conn *net.TCPConn) (limit string)
}

var vices = []vice{
	{"Never reads", []int{1, 100, 3000}, neverRead},
	{"Sends a byte a second", []int{1, 3000}, drip},
	{"Never closes a parenthesis", []int{1, 100, 3000}, pour(`(tell :content (`, "word ", 15<<20)},
	{"Only opens parentheses", []int{1, 3000}, pour("", "(", 15<<20)},
	{"Sends 1 GB", []int{1, 100, 3000}, pour(`(tell :content "`, "x", 1e9)},
	{"Opens links", []int{15_000}, holdLink},
	{"Subscribes to a property", []int{1, 100, 3000}, repeat("(subscribe :receiver counter :reply-with s%[1]d-%[2]d :content (ask-one :content (get value)))")},
	{"Subscribes to patterns", []int{1, 100, 3000}, repeat("(subscribe :reply-with s%[2]d :content (tell &key :content (news%[1]d-%[2]d . *)))")},
	{"Subscribes to long patterns", []int{100}, repeat("(subscribe :content (tell &key :content (news" + strings.Repeat(" *", 240) + " x%[1]d-%[2]d)))")},
	{"Subscribes to events", []int{1, 100, 3000}, repeat("(subscribe :receiver dispatcher :reply-with s%[2]d :content (news%[1]d-%[2]d . *))")},
	{"Advertises", []int{1, 100, 3000}, repeat("(advertise :reply-with s%[2]d :content (ask-one :content (price%[1]d-%[2]d ?x)))")},
	{"Registers names", []int{1, 100, 3000}, repeat("(register :name agent%[1]d-%[2]d :reply-with r)")},
	{"Asks a slow object", []int{1, 3000}, repeat("(achieve :receiver sleeper :reply-with s%[1]d-%[2]d :content (sleep :ms 100))")},
}

// viceTime is how long a client goes on without meeting a limit. A kernel that is short of memory
// drops a crowd's packets, and TCP may wait two minutes before it sends them again.
const viceTime = 5 * time.Minute

// afterLimit is how long it may go on once it has met one.
const afterLimit = 30 * time.Second

func badClients() {
	printHead("Bad clients", "Each client", "Clients", "Limits met", "Server's peak", "A good client's asks", "Verdict")
	for _, v := range vices {
		for _, n := range v.crowds {
			if wanted.MatchString(fmt.Sprint(v.name, " ", n)) {
				v.try(n)
			}
		}
	}
}

// try has n clients commit the vice at once. All keep their links until the last has met its limit.
func (v vice) try(n int) {
	s := startServer(0, serverSpec{Name: "alpha"})
	before := must(ask(s, readLevel))
	testify := callWitness(s)
	poured.Store(0)
	var mu sync.Mutex
	met := map[string]int{}
	var clients sync.WaitGroup
	conns := make([]*net.TCPConn, n)
	for i := range conns {
		conns[i] = dialThinly(s)
	}
	for _, conn := range conns {
		check(conn.SetDeadline(time.Now().Add(viceTime)))
		clients.Go(func() {
			limit := v.commit(conn)
			mu.Lock()
			defer mu.Unlock()
			met[limit]++
		})
	}
	clients.Wait()
	t := testify()
	for _, conn := range conns {
		_ = conn.SetLinger(0) // the server may have closed it
		_ = conn.Close()
	}
	_, dropErr := ask(s, dropSleeper) // what it has accepted outlives the askers, and would take it hours
	var after level
	var err error
	recovered := eventually(time.Minute, func() bool {
		after, err = ask(s, readLevel)
		return err == nil && after.Goroutines <= before.Goroutines+1 && after.Descriptors <= before.Descriptors+1 && after.Heap <= before.Heap+32<<20
	})
	peak := s.peakMemory()
	survived := s.kill()

	if !recovered {
		log.Printf("the server had %+v before, and has %+v after (%v)", before, after, err)
	}
	if t.Failed > 0 {
		log.Printf("the good client's first failure: %s", t.FirstFailure)
	}
	var limits []string
	for _, limit := range slices.Sorted(maps.Keys(met)) {
		limits = append(limits, cmp.Or(limit, "none")+": "+grouped(met[limit]))
	}
	printRow(v.name, grouped(n), strings.Join(limits, "; "), fmt.Sprintf("%.0f MiB", mib(peak)),
		fmt.Sprintf("%d failed; median %.1f ms, worst %.0f", t.Failed, t.Median.Seconds()*1000, t.Worst.Seconds()*1000),
		verdict(survived && dropErr == nil && recovered && t.Failed == 0 && met[""] == 0 && met[admitted] <= 10_000))
}

// dialThinly keeps the kernel from buffering megabytes for each of thousands of clients.
func dialThinly(s *server) *net.TCPConn {
	ctx, cancel := context.WithTimeout(background, answerTimeout)
	defer cancel()
	dialer := net.Dialer{Control: func(_, _ string, c syscall.RawConn) error {
		return c.Control(func(fd uintptr) {
			check(syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 1460)) // loopback's 64 KiB would swell the server's side
			check(syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 32<<10))
			check(syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_SNDBUF, 32<<10))
		})
	}}
	return must(dialer.DialContext(ctx, "tcp", s.address())).(*net.TCPConn)
}

const (
	closed   = "closed"
	admitted = "admitted"
)

var limitName = regexp.MustCompile(`size|nesting|memory|queue|links|subscriptions|names|clients|unfinished`)

// awaitLimit reads until the server names a limit other than passing, or closes the link.
func awaitLimit(conn net.Conn, passing string) string {
	for r := kqml.NewReader(conn); ; {
		m, err := r.Read()
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			return ""
		case err != nil:
			return closed
		case m.Is(kqml.Error):
			if limit := cmp.Or(limitName.FindString(m.Get(kqml.Comment).Text()), m.String()); limit != passing {
				return limit
			}
		}
	}
}

func neverRead(conn *net.TCPConn) string {
	questions := []byte(strings.Repeat(`(ask-one :receiver echo :reply-with q :content (echo :value "`+strings.Repeat("x", 4000)+`"))`, 8))
	for {
		if _, err := conn.Write(questions); errors.Is(err, os.ErrDeadlineExceeded) {
			return ""
		} else if err != nil {
			return closed
		}
	}
}

// sendUntilLimit calls send until it fails, and returns the limit that was met. send is
// told whether there is one yet.
func sendUntilLimit(conn *net.TCPConn, passing string, send func(met bool) error) (limit string) {
	met := make(chan struct{})
	go func() { // until the connection is closed
		limit = awaitLimit(conn, passing)
		close(met)
		_ = conn.SetWriteDeadline(time.Now().Add(afterLimit)) // it may be closed
		_, _ = io.Copy(io.Discard, conn)                      // not reading is another vice
	}()
	for send(isClosed(met)) == nil {
	}
	<-met
	return limit
}

func drip(conn *net.TCPConn) string {
	text := strings.NewReader(`(tell :content "` + strings.Repeat("x", int(viceTime.Seconds())))
	return sendUntilLimit(conn, "", func(met bool) error {
		if met {
			return io.EOF
		}
		time.Sleep(time.Second)
		_, err := io.CopyN(conn, text, 1)
		return err
	})
}

// allPoured bounds what a crowd sends in all, beyond what it takes to meet a limit.
const allPoured = 5e9

var poured atomic.Int64 // by the present crowd

// pour sends head, and then filler up to the size. A client that has met its limit
// goes on, while its crowd has sent less than allPoured.
func pour(head, filler string, size int) func(*net.TCPConn) string {
	block := []byte(strings.Repeat(filler, 64<<10/len(filler)))
	return func(conn *net.TCPConn) string {
		sent, err := io.WriteString(conn, head)
		return sendUntilLimit(conn, "", func(met bool) error {
			if err != nil || sent >= size || met && poured.Load() >= allPoured {
				return io.EOF
			}
			_, err = conn.Write(block)
			sent += len(block)
			poured.Add(int64(len(block)))
			return err
		})
	}
}

// repeat sends messages of the format, numbered by the client and by their order.
// A full queue stops only one that asks: to hoard, it goes on to a lasting limit.
func repeat(format string) func(*net.TCPConn) string {
	passing := "queue"
	if strings.HasPrefix(format, "(achieve") {
		passing = ""
	}
	return func(conn *net.TCPConn) string {
		client, n := conn.LocalAddr().(*net.TCPAddr).Port, 0
		return sendUntilLimit(conn, passing, func(met bool) error {
			if met {
				return io.EOF
			}
			var text []byte
			for end := n + 100; n < end; n++ {
				text = fmt.Appendf(text, format, client, n)
			}
			_, err := conn.Write(text)
			return err
		})
	}
}

func holdLink(conn *net.TCPConn) string {
	_, _ = io.WriteString(conn, "(ask-one :receiver echo :content (echo :value 1))") // the answer tells
	switch m, err := kqml.NewReader(conn).Read(); {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return ""
	case err != nil:
		return closed
	case m.Is(kqml.Tell):
		return admitted
	default:
		return limitName.FindString(m.Get(kqml.Comment).Text())
	}
}
