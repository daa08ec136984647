package apache

import (
	"context"
	"io"
	"net"
	"sync"
	"time"
)

// dropDelay is how long a link keeps a connection that it can't forward. A broker that
// was accepted and then dropped connects again with no pause, and would keep a core busy.
const dropDelay = 100 * time.Millisecond

// link is a TCP proxy, from one broker to the controller, that can be cut.
type link struct {
	listener net.Listener
	target   string
	running  sync.WaitGroup

	mu      sync.Mutex
	intact  context.Context // ended while the link is cut
	cutting context.CancelFunc
}

func newLink(target string) (*link, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	l := &link{listener: listener, target: target}
	l.intact, l.cutting = context.WithCancel(context.Background())
	l.running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			l.running.Go(func() { l.forward(conn) })
		}
	})
	return l, nil
}

func (l *link) addr() string { return l.listener.Addr().String() }

// setCut drops every connection, now and as they come, or ends that.
func (l *link) setCut(cut bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if cut {
		l.cutting()
	} else if l.intact.Err() != nil {
		l.intact, l.cutting = context.WithCancel(context.Background())
	}
}

func (l *link) close() {
	_ = l.listener.Close()
	l.setCut(true)
	l.running.Wait()
}

func (l *link) forward(from net.Conn) {
	defer func() { _ = from.Close() }()
	l.mu.Lock()
	ctx, end := context.WithCancel(l.intact)
	l.mu.Unlock()
	defer end()

	to, err := new(net.Dialer).DialContext(ctx, "tcp", l.target)
	if err != nil {
		time.Sleep(dropDelay)
		return
	}
	defer func() { _ = to.Close() }()
	pipe := func(dst, src net.Conn) {
		_, _ = io.Copy(dst, src)
		end()
	}
	l.running.Go(func() { pipe(to, from) })
	l.running.Go(func() { pipe(from, to) })
	<-ctx.Done()
}
