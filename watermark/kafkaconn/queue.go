package kafkaconn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// idleTime is how long a connection is kept unused.
const idleTime = 30 * time.Second

// call is a request, and the way back to its caller.
type call struct {
	request

	sent bool         // The request may have reached the broker. The broker's lock guards this.
	done chan outcome // It has room for the one outcome.
}

// queue has the calls of one kind to one broker. Its goroutine sends them in order, one at a time.
//
// A call keeps its place for as long as those ahead of it are answered, and then has its full time. So a
// long queue is slow, and never fails for its length. When the broker gives no answer or no connection,
// all the calls fail together.
type queue struct {
	broker *broker
	kind   kind
	added  chan struct{} // A token in it tells the goroutine to look for calls.
	link   *link         // Only the goroutine uses it.

	// The broker's lock guards the rest.
	waiting    []*call
	sending    *call     // The goroutine awaits this call's answer, though its caller may have left.
	connected  bool      // The goroutine has a connection.
	silent     bool      // A request has timed out or an attempt to connect has failed, with no answer since.
	mutedUntil time.Time // A quota makes the broker ignore the connection until then.
}

func startQueue(b *broker, k kind) *queue {
	q := &queue{broker: b, kind: k, added: make(chan struct{}, 1), link: newLink(b)}
	go q.serve()
	return q
}

// length counts the calls. The caller holds the lock.
func (q *queue) length() int {
	if q.sending != nil {
		return len(q.waiting) + 1
	}
	return len(q.waiting)
}

// free reports whether a new call would wait for no other, and for no other's quota. The caller holds the lock.
func (q *queue) free() bool {
	return q.length() == 0 && !time.Now().Before(q.mutedUntil)
}

// add puts a call last, and reports whether the broker is silent. The caller holds the lock.
func (q *queue) add(c *call) (silent bool) {
	q.waiting = append(q.waiting, c)
	select {
	case q.added <- struct{}{}:
	default:
	}
	return q.silent
}

// await returns a call's outcome. Unless the call is to wait for a login, it gives a connection
// only so long to open. The login goes on without the call, so that a later one finds it done.
func (q *queue) await(ctx context.Context, c *call, timeout time.Duration) (reply, error) {
	late := time.NewTicker(timeout)
	defer late.Stop()
	for {
		select {
		case o := <-c.done:
			return o.reply, o.err
		case <-ctx.Done():
			return reply{}, q.withdraw(c, context.Cause(ctx))
		case <-q.broker.lifetime.Done():
			return reply{}, q.withdraw(c, q.broker.lifetime.Err())
		case <-late.C:
			if !c.awaitLogin && q.lacksConnection(c) {
				why := cmp.Or(q.broker.connector.lastFailure(), errConnecting)
				return reply{}, q.withdraw(c, fmt.Errorf("%w: %w", noAnswer(timeout), why))
			}
		}
	}
}

// lacksConnection reports whether a call is waiting for a connection to open.
func (q *queue) lacksConnection(c *call) bool {
	q.broker.mu.Lock()
	defer q.broker.mu.Unlock()
	return !q.connected && slices.Contains(q.waiting, c)
}

// withdraw takes out a call whose caller gives up, and returns the caller's error.
// If the request is sent, its answer is still awaited, which saves the connection.
func (q *queue) withdraw(c *call, cause error) error {
	q.broker.mu.Lock()
	defer q.broker.mu.Unlock()
	q.waiting = slices.DeleteFunc(q.waiting, func(other *call) bool { return other == c })
	return c.failure(cause)
}

// failure marks the error of a write that may take effect all the same. The caller holds the lock.
func (c *call) failure(err error) error {
	if c.write && c.sent {
		return marked{err, ErrUnanswered}
	}
	return err
}

// serve is the queue's goroutine. It ends with the broker, or when the queue has been idle.
func (q *queue) serve() {
	defer q.link.close()
	idle := time.NewTimer(idleTime)
	defer idle.Stop()
	for {
		select {
		case <-q.added:
			for c := q.first(); c != nil; c = q.first() {
				q.handle(c)
			}
			idle.Reset(idleTime)
		case <-idle.C:
			if !q.kind.keptWhileIdle() && q.broker.removeIfEmpty(q) {
				return
			}
		case <-q.broker.lifetime.Done():
			return
		}
	}
}

// first returns the call that has waited longest, or nil.
func (q *queue) first() *call {
	q.broker.mu.Lock()
	defer q.broker.mu.Unlock()
	if len(q.waiting) == 0 {
		return nil
	}
	return q.waiting[0]
}

// handle ends the first call, or leaves it first if it is to be sent again.
func (q *queue) handle(c *call) {
	if err := q.broker.awaitQuota(c.api); err != nil {
		q.end(c, outcome{err: err})
		return
	}
	conn, err := q.connection()
	if err != nil {
		q.failAll(err)
		return
	}
	version, err := conn.version(c.api)
	if err != nil {
		q.end(c, outcome{err: err})
		return
	}
	resent, ok := q.beginSending(c)
	if !ok {
		return
	}

	began := time.Now()
	answer, err := q.link.exchange(c.send, version, q.broker.answerTime()+c.extra)
	// Brokers and load balancers close idle connections, and that shows only at the next use.
	closedWhileIdle := errors.Is(err, errHungUp) && !resent
	switch {
	case err == nil:
		q.broker.answered(time.Since(began))
		q.answered(c, answer)
	case is[noAnswer](err):
		q.failAll(err)
	case closedWhileIdle && !c.write:
		q.sendAgain(c)
	default:
		q.end(c, outcome{err: err})
	}
}

// connection returns the queue's connection, and waits for a new one if need be.
func (q *queue) connection() (*conn, error) {
	if conn := q.link.current(); conn != nil {
		return conn, nil
	}
	q.setConnected(false)
	conn, err := q.link.open()
	q.setConnected(err == nil)
	return conn, err
}

func (q *queue) setConnected(connected bool) {
	q.broker.mu.Lock()
	defer q.broker.mu.Unlock()
	q.connected = connected
}

// beginSending takes a call from among those that wait. ok is false if its caller has given up.
func (q *queue) beginSending(c *call) (resent, ok bool) {
	q.broker.mu.Lock()
	defer q.broker.mu.Unlock()
	if len(q.waiting) == 0 || q.waiting[0] != c {
		return false, false
	}
	resent = c.sent
	c.sent = true
	q.sending = c
	q.waiting = slices.Delete(q.waiting, 0, 1)
	return resent, true
}

// sendAgain puts the call that was being sent first.
func (q *queue) sendAgain(c *call) {
	q.broker.mu.Lock()
	defer q.broker.mu.Unlock()
	q.sending = nil
	q.waiting = slices.Insert(q.waiting, 0, c)
}

// answered ends a call with its answer, and begins the pause that a quota asks for.
func (q *queue) answered(c *call, answer reply) {
	pause := answer.throttle()
	if pause > 0 {
		q.broker.throttle(c.api, pause)
	}
	if pause > maxThrottle {
		q.link.disconnect() // The broker would ignore this connection beyond our own pause.
	}
	q.broker.mu.Lock()
	q.silent = false
	q.mutedUntil = time.Now().Add(min(pause, maxThrottle))
	q.broker.mu.Unlock()
	q.end(c, outcome{reply: answer})
}

// end gives a call its outcome, and takes it out.
func (q *queue) end(c *call, o outcome) {
	q.broker.mu.Lock()
	defer q.broker.mu.Unlock()
	q.sending = nil
	q.connected = q.link.isOpen()
	q.waiting = slices.DeleteFunc(q.waiting, func(other *call) bool { return other == c })
	if o.err != nil {
		o.err = c.failure(o.err)
	}
	c.done <- o
}

// failAll ends every call, since the broker gave no answer or no connection.
func (q *queue) failAll(err error) {
	if is[noAnswer](err) {
		q.broker.timedOut()
	}
	q.broker.mu.Lock()
	defer q.broker.mu.Unlock()
	if q.sending != nil {
		q.waiting = append(q.waiting, q.sending)
	}
	for _, c := range q.waiting {
		c.done <- outcome{err: c.failure(err)}
	}
	q.waiting = nil
	q.sending = nil
	q.connected = false
	q.silent = true
}
