package supply

import (
	"context"
	"net"
	"time"
)

// A distantNetwork is the machine's network for a site that is far away: whatever reaches the
// site is handed over late.
type distantNetwork struct{ delay time.Duration }

func (n distantNetwork) Listen(hostPort string) (net.Listener, error) {
	listener, err := net.Listen("tcp", hostPort)
	if err != nil {
		return nil, err
	}
	return distantListener{listener, n.delay}, nil
}

func (n distantNetwork) Dial(ctx context.Context, hostPort string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", hostPort)
	if err != nil {
		return nil, err
	}
	return distantConn{conn, n.delay}, nil
}

type distantListener struct {
	net.Listener
	delay time.Duration
}

func (l distantListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return distantConn{conn, l.delay}, nil
}

type distantConn struct {
	net.Conn
	delay time.Duration
}

func (c distantConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		time.Sleep(c.delay)
	}
	return n, err
}
