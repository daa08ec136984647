package kafkaconn

import (
	"context"
	"sync"
	"time"
)

const (
	// attemptEvery is the time between two attempts to connect to a broker that is failing.
	attemptEvery = 500 * time.Millisecond
	// attemptSeedEvery is the same for a seed that the cluster doesn't list.
	// That is mostly another name for a listed broker, so their attempts add up.
	attemptSeedEvery = 1500 * time.Millisecond
	// hangsAfter is the least time after which an attempt is thought to hang.
	hangsAfter = 2500 * time.Millisecond
)

// connector opens the connections to one address, and keeps the limit on attempts.
//
// While all is well, they open side by side. After a failure, attempts are spaced out, and each speaks
// for all that wait: its failure is theirs, and after its success they open side by side again.
type connector struct {
	dialer *dialer
	addr   string

	mu          sync.Mutex
	listed      bool      // The latest metadata has this address.
	failing     bool      // An attempt has failed or a connection was lost, and none has opened since.
	failure     error     // This is the error of the latest attempt.
	attemptedAt time.Time // The latest attempt began then. It is zero once one has succeeded.
	next        *verdict
	// generation counts the times that another cluster has answered here. A proxy may have
	// changed what lies behind every open connection, so one of an earlier generation is not used.
	generation int
}

// attempt is the outcome of an attempt to connect.
type attempt struct {
	conn *conn
	err  error
}

// verdict tells those that wait how an attempt has ended. err is set before known is closed.
type verdict struct {
	known chan struct{}
	err   error
}

func newConnector(d *dialer, addr string, listed bool) *connector {
	return &connector{dialer: d, addr: addr, listed: listed, next: &verdict{known: make(chan struct{})}}
}

// connect opens a connection, which closes when lifetime ends. The broker has at least the timeout for each step.
//
// An attempt that hangs must not hide the broker's return, so others join it, and the first to succeed wins.
func (c *connector) connect(lifetime context.Context, timeout time.Duration) attempt {
	wanted, cancel := context.WithCancel(lifetime)
	defer cancel()
	if err := c.awaitTurn(wanted, false); err != nil {
		return attempt{err: err}
	}

	limit := max(c.dialer.limit, timeout)
	attempts := make(chan attempt)
	offer := func(a attempt) {
		select {
		case attempts <- a:
		case <-wanted.Done():
			if a.conn != nil {
				a.conn.close()
			}
		}
	}
	join := func() {
		if c.awaitTurn(wanted, true) != nil {
			return
		}
		if a := c.try(lifetime, limit); a.err == nil {
			offer(a)
		}
	}

	go func() { offer(c.try(lifetime, limit)) }()
	hangs := time.NewTicker(max(hangsAfter, limit*3/10))
	defer hangs.Stop()
	for {
		select {
		case a := <-attempts:
			return a
		case <-hangs.C:
			go join()
		case <-lifetime.Done():
			return attempt{err: lifetime.Err()}
		}
	}
}

// awaitTurn returns nil once an attempt may begin, or the error of another that has failed meanwhile.
// One that is to join a hanging attempt keeps its distance even if nothing has failed.
func (c *connector) awaitTurn(ctx context.Context, joins bool) error {
	for ctx.Err() == nil {
		pause, next := c.takeTurn(joins)
		if pause <= 0 {
			return nil
		}
		select {
		case <-next.known:
			if next.err != nil {
				return next.err
			}
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// takeTurn counts an attempt as begun, or returns how long it has to wait.
func (c *connector) takeTurn(joins bool) (pause time.Duration, next *verdict) {
	c.mu.Lock()
	defer c.mu.Unlock()
	every := attemptEvery
	if !c.listed {
		every = attemptSeedEvery
	}
	pause = time.Until(c.attemptedAt.Add(every))
	if spaced := c.failing || joins; spaced && pause > 0 {
		return pause, c.next
	}
	c.attemptedAt = time.Now()
	return 0, nil
}

// try makes one attempt, and tells those that wait.
func (c *connector) try(lifetime context.Context, limit time.Duration) attempt {
	c.mu.Lock()
	generation := c.generation
	c.mu.Unlock()

	conn, err := c.dialer.open(lifetime, c.addr, limit)
	if lifetime.Err() != nil {
		return attempt{err: lifetime.Err()} // That says nothing of the broker.
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.failure = err
	if err == nil {
		conn.generation = generation
		c.failing = false
		c.attemptedAt = time.Time{}
	} else {
		c.noteFailure(err)
	}
	c.next.err = err
	close(c.next.known)
	c.next = &verdict{known: make(chan struct{})}
	return attempt{conn, err}
}

// lost takes the error that has cost a connection. The broker may be down, so one attempt goes ahead of the rest.
func (c *connector) lost(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.noteFailure(err)
}

// noteFailure spaces out the next attempts. The caller holds the lock.
func (c *connector) noteFailure(err error) {
	c.failing = true
	if is[*WrongClusterError](err) {
		c.generation++
	}
}

// trusts reports whether a connection is still known to lead to the client's cluster.
// One that was opened before the cluster gave an ID is not.
func (c *connector) trusts(conn *conn) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return conn.generation == c.generation && conn.clusterID == c.dialer.identity.get()
}

// lastFailure returns the error of the latest attempt, or nil if that succeeded.
func (c *connector) lastFailure() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.failure
}

// setListed says whether the latest metadata has this address.
func (c *connector) setListed(listed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listed = listed
}
