package kafkaconn

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"
)

// broker has the calls to one address. Kafka answers a connection's requests in order,
// so each request has one to itself, and waits in line for it. Connections are opened
// in the background: a login outlasts the call that caused it.
type broker struct {
	lifetime context.Context
	close    context.CancelFunc
	dialer   *dialer
	config   Config
	addr     string

	mu        sync.Mutex
	pool      pool
	waiting   []*call
	timeout   time.Duration      // For an answer.
	silent    bool               // It has lost its last connection for want of an answer, and given none since.
	late      map[kind]lateness  // The kinds whose last answer was late.
	throttled map[*api]time.Time // Until when a quota forbids each request.
	alarm     *time.Timer
}

func newBroker(lifetime context.Context, d *dialer, config Config, addr string, listed bool) *broker {
	b := &broker{
		dialer: d, config: config, addr: addr, pool: pool{listed: listed}, timeout: config.Timeout,
		late: map[kind]lateness{}, throttled: map[*api]time.Time{},
	}
	b.lifetime, b.close = context.WithCancel(lifetime)
	b.alarm = time.AfterFunc(time.Hour, func() { b.change(func(time.Time) {}) })
	b.alarm.Stop()
	return b
}

// call waits for a connection, and then gives the request its full time, or behind a long queue none
// would succeed. It returns at once when ctx ends, but the answer is awaited, which saves the connection.
func (b *broker) call(ctx context.Context, r request) (reply, error) {
	if ctx.Err() != nil {
		return reply{}, context.Cause(ctx)
	}
	c := newCall(r)
	var brief <-chan time.Time
	b.change(func(now time.Time) {
		if b.enqueue(c, now); r.unlessSilent && b.silent {
			brief = time.After(hedgeAfter)
		}
	})
	wait := c.deadline.Sub(c.began)
	late := time.AfterFunc(wait, func() { b.change(func(time.Time) { b.withdraw(c, wait) }) })
	defer late.Stop()

	var o outcome
	select {
	case o = <-c.done:
	case <-brief:
		o.err = noAnswer(hedgeAfter)
	case <-ctx.Done():
		o.err = context.Cause(ctx)
	}
	if o.err == nil {
		return o.reply, nil
	}
	b.change(func(time.Time) {
		if c.end(o); c.write && c.sent > 0 {
			o.err = marked{o.err, ErrUnanswered}
		}
	})
	return reply{}, fmt.Errorf("broker %s: %w", b.addr, o.err)
}

// trim forgets what has not been used since the given time, and reports whether the broker is still needed.
func (b *broker) trim(since time.Time, listed bool) (needed bool) {
	b.change(func(time.Time) {
		maps.DeleteFunc(b.late, func(_ kind, l lateness) bool { return l.at.Before(since) })
		b.pool.trim(since, listed)
		needed = listed || len(b.waiting) > 0 || b.pool.established() > 0
	})
	return needed
}

func (b *broker) connected() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.pool.established() > 0
}

// change runs f under the lock, and then serves the calls that wait.
func (b *broker) change(f func(now time.Time)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	f(now)
	wanted := false
	for i := 0; i < len(b.waiting); {
		if c := b.waiting[i]; c.ended {
			b.waiting = slices.Delete(b.waiting, i, i+1)
		} else if b.throttled[c.api].After(now) {
			i++
		} else if conn := b.pool.take(c.class, now); conn == nil {
			i, wanted = i+1, true
		} else {
			b.waiting = slices.Delete(b.waiting, i, i+1)
			b.send(conn, c, now)
		}
	}
	limit := max(b.dialer.limit, b.timeout)
	if at, ok := b.pool.nextAttempt(wanted, limit, now); ok && at.After(now) {
		b.alarm.Reset(at.Sub(now))
	} else if ok {
		b.connect(limit, now)
	}
}

// The caller of each method below holds the lock.

func (b *broker) enqueue(c *call, now time.Time) {
	wait := b.timeout
	if c.awaitLogin || b.config.Patient {
		wait += b.dialer.limit
	}
	last := b.late[c.kind]
	last.alone = last.alone && !b.config.Patient // As a slow one, a patient call would only wait for a second login.
	c.begin(now, wait, last)
	b.waiting = append(b.waiting, c)
	b.failThrottled(c.api, now)
}

// failThrottled ends the calls for which a quota's pause is too long to wait out.
func (b *broker) failThrottled(a *api, now time.Time) {
	if pause := b.throttled[a].Sub(now); pause > b.timeout/2 {
		b.fail(throttled(b.config.Name, pause), func(c *call) bool { return c.api == a })
	}
}

// withdraw ends a call if it is still waiting, and says why it has no connection.
func (b *broker) withdraw(c *call, waited time.Duration) {
	why := errors.New("still connecting or logging in")
	if b.pool.established() > 0 {
		why = errBusy
	} else if b.pool.failure != nil {
		why = b.pool.failure
	}
	b.fail(fmt.Errorf("%w: %w", noAnswer(waited), why), func(other *call) bool { return other == c })
}

// fail ends some of the calls that wait.
func (b *broker) fail(err error, which func(*call) bool) {
	b.waiting = slices.DeleteFunc(b.waiting, func(c *call) bool {
		if !which(c) {
			return false
		}
		c.leave(err)
		return true
	})
}

func (b *broker) connect(limit time.Duration, began time.Time) {
	b.pool.attempt(began)
	go func() {
		conn, err := b.dialer.open(b.lifetime, b.addr, limit)
		b.change(func(now time.Time) {
			if b.pool.opened(conn, err, began, now); err != nil && b.pool.established() == 0 {
				b.failed(err)
				b.silent = true
				b.fail(err, func(*call) bool { return true })
			}
		})
	}()
}

// send gives a connection to a call that no longer waits, and to those that can share its request.
func (b *broker) send(conn *conn, c *call, began time.Time) {
	version, err := conn.version(c.api)
	if err != nil {
		b.pool.put(conn, c.class, began)
		c.end(outcome{err: err})
		return
	}
	calls := batch{c}
	if c.api == apiOffsetFetch && version >= batchVersion && c.class == ordinary {
		calls, b.waiting = calls.joinedBy(b.waiting)
	}
	send := calls.depart()
	limit := min(b.timeout+c.extra, b.dialer.config.Net.ReadTimeout)
	end := func(o outcome) { b.change(func(now time.Time) { b.ended(conn, calls, o, began, now) }) }
	late := time.AfterFunc(limit, func() { end(outcome{err: noAnswer(limit)}) })
	go func() {
		if len(calls) > 1 {
			// A batch is as slow as its slowest group, so the groups of a late one are asked for again, in smaller ones.
			defer time.AfterFunc(conn.lateAfter(), func() { b.change(func(now time.Time) { b.requeue(calls, now) }) }).Stop()
		}
		r, err := conn.exchange(send, version)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			err = noAnswer(limit)
		}
		if late.Stop() {
			end(outcome{r, err})
		}
	}()
}

func (b *broker) requeue(calls batch, now time.Time) {
	for _, c := range calls {
		if c.again(len(calls), now) {
			b.waiting = append(b.waiting, c)
		}
	}
}

func (b *broker) ended(conn *conn, calls batch, o outcome, began, now time.Time) {
	first, alone, inTime := calls[0], len(calls) == 1, now.Sub(began) <= conn.lateAfter()
	for _, c := range calls {
		if inTime {
			delete(b.late, c.kind)
		} else if alone || !c.ended && o.err != nil {
			b.late[c.kind] = lateness{at: now, alone: alone, company: c.company}
		}
	}
	if o.err == nil {
		b.answered(now.Sub(began))
		b.takeBack(conn, first.api, first.class, o.reply.throttle(), now)
	} else {
		if first.class == slow {
			began = time.Time{} // That says nothing of the other connections.
		}
		b.pool.discard(conn, first.class, began)
		wasLast, timedOut := b.pool.established() == 0, is[noAnswer](o.err)
		if wasLast {
			clear(b.late) // The broker was at fault, and not these requests.
			b.silent = b.silent || timedOut
		}
		// While others work, a connection that timed out is replaced at once, or slow groups would use up the attempts.
		if wasLast || !timedOut {
			b.pool.failed(now)
		}
		b.failed(o.err)
		// Brokers and load balancers close idle connections, and that shows only at the next use.
		if errors.Is(o.err, errHungUp) && !first.write && (first.sent == 1 || conn.openedAt.Before(first.began)) {
			b.requeue(calls, now)
		}
	}
	for _, c := range calls {
		c.landed(o)
	}
}

// takeBack leaves a throttled connection out for as long as the broker
// ignores it, and no other is used to get around the quota.
func (b *broker) takeBack(conn *conn, a *api, class class, throttle time.Duration, now time.Time) {
	if throttle <= 0 {
		b.pool.put(conn, class, now)
		return
	}
	pause := min(throttle, spareFor)
	b.throttled[a] = now.Add(pause)
	b.failThrottled(a, now)
	time.AfterFunc(pause, func() {
		b.change(func(now time.Time) {
			if throttle > pause {
				b.pool.discard(conn, class, time.Time{})
			} else {
				b.pool.put(conn, class, now)
			}
		})
	})
}

func (b *broker) answered(took time.Duration) {
	if b.silent = false; b.config.Patient {
		b.timeout = max(b.config.Timeout, 2*took)
	}
}

func (b *broker) failed(err error) {
	if b.config.Patient && is[noAnswer](err) {
		b.timeout = max(b.config.Timeout, min(2*b.timeout, b.dialer.config.Net.ReadTimeout))
	}
}
