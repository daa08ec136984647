package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// maxConns bounds the connections to one broker, those that are being opened included.
	maxConns = 6
	// After a failure, attempts to connect are this far apart. A seed that is not
	// listed is mostly another name for a listed broker, so their attempts add up.
	attemptEvery, attemptSeedEvery = 500 * time.Millisecond, 1500 * time.Millisecond
	// An attempt that hangs is joined by another after this long at least.
	joinAfter = 2 * time.Second
	// slowAfter is the time for an answer that makes the next request of its kind a slow one.
	slowAfter = 200 * time.Millisecond
)

// class says how long a request may keep its connection.
type class int

const (
	ordinary class = iota
	slow           // The last answer of its kind was late.
	fetch          // It may wait for tiered storage, or run into a quota.
	classes
)

// kind has the requests that are likely to take equally long.
type kind struct {
	key   int16
	group string
}

// mostLent bounds the connections that each class has at once.
var mostLent = [classes]int{ordinary: maxConns, slow: 4, fetch: 2}

// pool has the connections to one address. Kafka answers a connection's requests
// in order, so each request has one to itself, and waits in line for it.
// Connections are opened in the background: a login outlasts the request that caused it.
type pool struct {
	lifetime context.Context
	close    context.CancelFunc
	dialer   *dialer
	addr     string

	mu        sync.Mutex
	listed    bool   // The latest metadata has this address.
	idle      []idle // Longest idle first. The last is lent next, so that spare ones grow old.
	lent      [classes]int
	waiting   []*waiter
	slowAt    map[kind]time.Time  // The kinds whose last answer was late.
	throttled map[int16]time.Time // Until when a quota forbids each request key.

	opening   int       // The attempts to connect that are under way.
	attemptAt time.Time // When the latest began.
	pending   bool      // The latest is under way.
	failure   error     // Of the latest to end.
	failedAt  time.Time // When an attempt or a connection last failed.
	replace   bool      // A connection is to be opened though no request waits, since a login expires soon.
	alarm     *time.Timer
}

type idle struct {
	*conn

	since time.Time
}

// lent is a connection that is out of the pool for one request.
type lent struct {
	*conn
	kind

	class class
	since time.Time
}

// waiter has a connection or an error once ready is closed.
type waiter struct {
	lent

	err   error
	ready chan struct{}
}

func newPool(lifetime context.Context, d *dialer, addr string, listed bool) *pool {
	p := &pool{dialer: d, addr: addr, listed: listed, slowAt: map[kind]time.Time{}, throttled: map[int16]time.Time{}}
	p.lifetime, p.close = context.WithCancel(lifetime)
	p.alarm = time.AfterFunc(time.Hour, func() { p.change(func(time.Time) {}) })
	p.alarm.Stop()
	return p
}

// take waits for a connection, which must go back by put or discard.
func (p *pool) take(ctx context.Context, r request) (*lent, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	w := &waiter{lent: lent{kind: kind{r.body.Key(), r.group}}, ready: make(chan struct{})}
	p.change(func(time.Time) {
		if w.key == kmsg.Fetch.Int16() {
			w.class = fetch
		} else if _, late := p.slowAt[w.kind]; late {
			w.class = slow
		}
		p.waiting = append(p.waiting, w)
	})
	select {
	case <-w.ready:
	case <-ctx.Done():
		p.change(func(time.Time) {
			if i := slices.Index(p.waiting, w); i >= 0 {
				p.waiting, w.err = slices.Delete(p.waiting, i, i+1), p.whyNone(context.Cause(ctx))
			}
		})
	}
	return &w.lent, w.err
}

// put takes back a connection that works. A throttled one stays out for as long as the
// broker ignores it, and no other is used to get around the quota.
func (p *pool) put(c *lent, throttle time.Duration) {
	back := func(now time.Time) {
		p.lent[c.class]--
		if throttle > spareFor {
			c.close()
		} else {
			p.idle = append(p.idle, idle{c.conn, now})
		}
	}
	p.change(func(now time.Time) {
		p.timeAnswer(c, now)
		if throttle <= 0 {
			back(now)
			return
		}
		pause := min(throttle, spareFor)
		p.throttled[c.key] = now.Add(pause)
		time.AfterFunc(pause, func() { p.change(back) })
	})
}

// discard closes a connection that has failed, and those that have not been seen to work since it was lent.
func (p *pool) discard(c *lent) {
	c.close()
	p.change(func(now time.Time) {
		p.lent[c.class]--
		p.failedAt = now
		p.timeAnswer(c, now)
		if c.class != slow {
			p.closeIdle(func(other idle) bool { return !other.since.After(c.since) })
		}
		if p.established() == 0 {
			clear(p.slowAt) // The broker was at fault, and not these requests.
		}
	})
}

// trim forgets what has not been used since the given time. It keeps the last connection
// of a listed broker, and none of any other. It reports whether the pool is still needed.
func (p *pool) trim(since time.Time, listed bool) (needed bool) {
	p.change(func(time.Time) {
		p.listed = listed
		needed = listed || len(p.waiting) > 0 || p.established() > len(p.idle)
		maps.DeleteFunc(p.slowAt, func(_ kind, at time.Time) bool { return at.Before(since) })
		var last *conn
		if len(p.idle) > 0 {
			last = p.idle[len(p.idle)-1].conn
		}
		p.closeIdle(func(c idle) bool { return !listed || c.conn != last && c.since.Before(since) })
	})
	return needed
}

func (p *pool) throttledFor(key int16) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Until(p.throttled[key])
}

// change runs f under the lock, and then serves the requests that wait.
func (p *pool) change(f func(now time.Time)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	f(now)
	p.closeIdle(func(c idle) bool { return !c.expiresAt.IsZero() && now.After(c.expiresAt) })
	p.lend(now)
	if (len(p.waiting) > 0 || p.replace) && p.established()+p.opening < maxConns {
		p.grow(now)
	}
}

// The caller of each method below holds the lock.

func (p *pool) established() int {
	return len(p.idle) + p.lent[ordinary] + p.lent[slow] + p.lent[fetch]
}

func (p *pool) lend(now time.Time) {
	for i := 0; i < len(p.waiting) && len(p.idle) > 0; {
		w := p.waiting[i]
		// One connection is left for ordinary requests, unless the broker gives no other.
		last := len(p.idle)+p.lent[ordinary] == 1 && p.failure == nil
		if p.lent[w.class] == mostLent[w.class] || w.class != ordinary && last {
			i++
			continue
		}
		top := len(p.idle) - 1
		w.conn, w.since = p.idle[top].conn, now
		p.idle, p.waiting = slices.Delete(p.idle, top, top+1), slices.Delete(p.waiting, i, i+1)
		p.lent[w.class]++
		if !w.replaceAt.IsZero() && now.After(w.replaceAt) {
			p.replace, w.replaceAt = true, time.Time{}
		}
		close(w.ready)
	}
}

// grow starts an attempt to connect, when one is due. They go one at a time, but one that
// hangs must not hide the broker's return, so others join it, spread over its limit.
func (p *pool) grow(now time.Time) {
	due, every := p.attemptAt, attemptEvery
	if !p.listed {
		every = attemptSeedEvery
	}
	if p.pending {
		due = due.Add(max(joinAfter, p.dialer.limit/(maxConns-1)))
	} else if now.Sub(p.failedAt) < 2*every {
		due = due.Add(every)
	}
	if due.After(now) {
		p.alarm.Reset(due.Sub(now))
		return
	}
	p.opening++
	p.attemptAt, p.pending, p.replace = now, true, false
	go func() {
		c, err := p.dialer.open(p.lifetime, p.addr)
		p.change(func(ended time.Time) { p.opened(c, err, now, ended) })
	}()
}

func (p *pool) opened(c *conn, err error, began, now time.Time) {
	p.opening--
	p.pending, p.failure = p.pending && !began.Equal(p.attemptAt), err
	if err == nil {
		p.idle = append(p.idle, idle{c, now})
		return
	}
	p.failedAt = now
	if p.established() == 0 {
		for _, w := range p.waiting {
			w.err = err
			close(w.ready)
		}
		p.waiting = nil
	}
}

func (p *pool) timeAnswer(c *lent, now time.Time) {
	if now.Sub(c.since) > slowAfter {
		p.slowAt[c.kind] = now
	} else {
		delete(p.slowAt, c.kind)
	}
}

func (p *pool) closeIdle(unwanted func(idle) bool) {
	p.idle = slices.DeleteFunc(p.idle, func(c idle) bool {
		if !unwanted(c) {
			return false
		}
		c.close()
		return true
	})
}

// whyNone explains a wait for a connection that has ended with none.
func (p *pool) whyNone(cause error) error {
	switch {
	case p.established() > 0:
		return fmt.Errorf("%w: its connections are busy", cause)
	case p.failure != nil:
		return fmt.Errorf("%w: %w", cause, p.failure)
	}
	return fmt.Errorf("%w: still connecting or logging in", cause)
}
