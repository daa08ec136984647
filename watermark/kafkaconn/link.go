package kafkaconn

import (
	"context"
	"errors"
	"os"
	"time"
)

// link is a queue's connection over time. It opens one on demand, and another when that
// is lost or its login is about to expire. Only the queue's goroutine uses it.
type link struct {
	broker   *broker
	lifetime context.Context
	close    context.CancelFunc

	conn      *conn          // It is nil while there is none.
	successor <-chan attempt // It is nil unless one has been asked for.
	openedAt  time.Time      // The latest connection was opened then.
}

func newLink(b *broker) *link {
	l := &link{broker: b}
	l.lifetime, l.close = context.WithCancel(b.lifetime)
	return l
}

func (l *link) isOpen() bool { return l.conn != nil }

// current returns the connection, or nil if there is none that can be used. It never waits.
func (l *link) current() *conn {
	select {
	case a := <-l.successor:
		l.adopt(a)
	default:
	}
	if l.conn == nil {
		return nil
	}
	if l.conn.loginExpired() || !l.broker.connector.trusts(l.conn) {
		l.disconnect()
		return nil
	}
	if l.successor == nil && l.conn.needsSuccessor() {
		l.connect()
	}
	return l.conn
}

// open waits for a new connection.
func (l *link) open() (*conn, error) {
	if l.successor == nil {
		// A request that costs its connection every time must not become a stream of logins.
		if err := sleep(l.lifetime, time.Until(l.openedAt.Add(attemptEvery))); err != nil {
			return nil, err
		}
		l.connect()
	}
	a := <-l.successor
	l.adopt(a)
	return a.conn, a.err
}

// connect begins to open the next connection.
func (l *link) connect() {
	successor := make(chan attempt, 1)
	l.successor = successor
	timeout := l.broker.answerTime()
	go func() { successor <- l.broker.connector.connect(l.lifetime, timeout) }()
}

// adopt takes the outcome of connect. After a failure, the present connection serves on.
func (l *link) adopt(a attempt) {
	l.successor = nil
	if a.err != nil {
		return
	}
	l.disconnect()
	l.conn = a.conn
	l.openedAt = a.conn.openedAt
}

func (l *link) disconnect() {
	if l.conn != nil {
		l.conn.close()
		l.conn = nil
	}
}

// exchange sends a request on the open connection, and closes that unless a good answer comes within the limit.
func (l *link) exchange(send sender, version int16, limit time.Duration) (reply, error) {
	conn := l.conn
	connector := l.broker.connector
	limit = min(limit, connector.dialer.config.Net.ReadTimeout)
	late := time.NewTimer(limit)
	defer late.Stop()

	// sarama may log in again within the call, and a token provider may block where no socket can end it.
	done := make(chan outcome, 1)
	go func() {
		answer, err := conn.exchange(send, version)
		done <- outcome{answer, err}
	}()
	var o outcome
	select {
	case o = <-done:
	case <-late.C:
		o.err = os.ErrDeadlineExceeded
	}

	switch {
	case errors.Is(o.err, os.ErrDeadlineExceeded):
		o.err = noAnswer(limit)
	case o.err == nil && !connector.trusts(conn):
		o.err = errHungUp // We hang up, and the next connection shows whose the address is.
	}
	if o.err != nil {
		l.disconnect()
		connector.lost(o.err)
	}
	return o.reply, o.err
}
