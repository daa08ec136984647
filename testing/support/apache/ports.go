package apache

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
)

// ports reserves loopback ports until release, and collects the errors.
type ports struct {
	held []net.Listener
	err  error
}

// reserve returns the address of the given port, or of a free one for port 0.
// Free ports come from below the ephemeral range, where no outgoing connection
// takes them while a broker is down.
func (p *ports) reserve(port int) string {
	const lowest, count, attempts = 20000, 12000, 100
	for attempt := 1; ; attempt++ {
		candidate := port
		if port == 0 {
			candidate = lowest + rand.IntN(count)
		}
		listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", candidate))
		if err == nil {
			p.held = append(p.held, listener)
			return listener.Addr().String()
		}
		if port != 0 || attempt == attempts {
			p.err = errors.Join(p.err, err)
			return ""
		}
	}
}

func (p *ports) release() {
	for _, listener := range p.held {
		_ = listener.Close()
	}
}
