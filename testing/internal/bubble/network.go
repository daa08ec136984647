package bubble

import (
	"context"
	"math"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
)

// All bubbles share one network in memory, and no port on it is used twice.
var (
	memory    kfake.VirtualNetwork
	portsUsed atomic.Int32
)

// newAddr returns an address whose port is too high for TCP. A client that
// lacks our dialer then fails at once, and can't reach a real broker by mistake.
func newAddr() *net.TCPAddr {
	return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: math.MaxUint16 + int(portsUsed.Add(1))}
}

// Listen is net.Listen outside a bubble. Inside one it listens in memory, and picks the port if that is 0.
func Listen(network, address string) (net.Listener, error) {
	if !Inside() {
		return net.Listen(network, address)
	}
	_, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	addr := newAddr()
	if port != "0" {
		addr.Port, err = strconv.Atoi(port)
		if err != nil {
			return nil, err
		}
	}
	inMemory, err := memory.Listen(network, addr.String())
	if err != nil {
		return nil, err
	}
	return listener{inMemory, addr}, nil
}

// listener gives both ends of its connections addresses like those of TCP.
type listener struct {
	net.Listener

	addr net.Addr
}

func (l listener) Addr() net.Addr { return l.addr }

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return accepted{conn, newAddr()}, nil
}

type accepted struct {
	net.Conn

	from net.Addr
}

func (a accepted) RemoteAddr() net.Addr { return a.from }

// Dialer connects to what Listen returns: in memory inside a bubble, and by TCP outside.
type Dialer struct{}

// Dial is DialContext with no deadline.
func (d Dialer) Dial(network, address string) (net.Conn, error) {
	return d.DialContext(context.Background(), network, address)
}

// DialContext connects to the address.
func (Dialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if Inside() {
		return memory.DialContext(ctx, network, address)
	}
	dialer := net.Dialer{Timeout: 10 * time.Second}
	return dialer.DialContext(ctx, network, address)
}
