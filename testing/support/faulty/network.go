package faulty

import (
	"net"
	"slices"
	"sync"
	"time"

	"github.com/headgate/headgate/testing/internal/bubble"
)

// Dialer reaches an embedded cluster, in a bubble or outside. A test's own dialer ends in it.
type Dialer = bubble.Dialer

// Listen is net.Listen for a test's own server, which Dialer then reaches in a bubble too.
func Listen() (net.Listener, error) { return bubble.Listen("tcp", "127.0.0.1:0") }

// Network is one client's side of the network, for sarama's Net.Proxy.Dialer. It
// counts that client's connections, and can send them elsewhere. The zero value works.
type Network struct {
	mu       sync.Mutex
	routes   map[string]string
	attempts map[string][]time.Time
	open     map[string][]*dialled
	most     map[string]int
}

type dialled struct {
	net.Conn

	network *Network
	addr    string
}

// Dial connects to addr, or to where Route has sent it.
func (n *Network) Dial(network, addr string) (net.Conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.open == nil {
		n.attempts, n.open, n.most = map[string][]time.Time{}, map[string][]*dialled{}, map[string]int{}
	}
	to, routed := n.routes[addr]
	if !routed {
		to = addr
	}
	n.attempts[to] = append(n.attempts[to], time.Now())
	socket, err := Dialer{}.Dial(network, to)
	if err != nil {
		return nil, err
	}
	conn := &dialled{socket, n, to}
	n.open[to] = append(n.open[to], conn)
	n.most[to] = max(n.most[to], len(n.open[to]))
	return conn, nil
}

func (c *dialled) Close() error {
	n := c.network
	n.mu.Lock()
	defer n.mu.Unlock()
	n.open[c.addr] = slices.DeleteFunc(n.open[c.addr], func(other *dialled) bool { return other == c })
	return c.Conn.Close()
}

// Route gives an address to the listener at another, and breaks the connections to its last owner.
func (n *Network) Route(addr, to string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.routes == nil {
		n.routes = map[string]string{}
	}
	for _, conn := range slices.Concat(n.open[addr], n.open[n.routes[addr]]) {
		_ = conn.Conn.Close()
	}
	n.routes[addr] = to
}

// Attempts counts the attempts to connect to a listener since the given time.
func (n *Network) Attempts(addr string, since time.Time) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(n.attempts[addr]), since.After))
}

// MostOpen returns the most connections to a listener that were open at once.
func (n *Network) MostOpen(addr string) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.most[addr]
}
