package kafkaconn

import (
	"slices"
	"time"
)

const (
	// maxConns bounds the connections to one broker, those that are being opened included.
	maxConns = 6
	// After a failure, attempts to connect are this far apart. A seed that is not
	// listed is mostly another name for a listed broker, so their attempts add up.
	attemptEvery, attemptSeedEvery = 500 * time.Millisecond, 1500 * time.Millisecond
	// An attempt that hangs is joined by another after this long at least.
	joinAfter = 2 * time.Second
	// spareFor is how long a connection is kept while others to its broker do all the work.
	spareFor = 30 * time.Second
)

// class says how long a request may keep its connection.
type class int

const (
	ordinary class = iota
	slow           // The last answer of its kind was late.
	fetch          // It may wait for tiered storage, or run into a quota.
	classes
)

// mostLent bounds the connections that each class has at once.
var mostLent = [classes]int{ordinary: maxConns, slow: 4, fetch: 2}

// pool has the connections to one address, and says when to open another. Its broker's lock guards it.
type pool struct {
	listed bool   // The latest metadata has this address.
	idle   []idle // Longest idle first. The last is lent next, so that spare ones grow old.
	lent   [classes]int

	opening   int       // The attempts to connect that are under way.
	attemptAt time.Time // When the latest began.
	pending   bool      // The latest is under way.
	failure   error     // Of the latest to end.
	failedAt  time.Time // When an attempt or a connection last failed.
	replace   bool      // A connection is to be opened though no request waits, since a login expires soon.
}

type idle struct {
	*conn

	since time.Time
}

func (p *pool) established() int {
	return len(p.idle) + p.lent[ordinary] + p.lent[slow] + p.lent[fetch]
}

// take returns a connection, or nil if the class has to wait. It must go back by put or discard.
func (p *pool) take(class class, now time.Time) *conn {
	p.closeIdle(func(c idle) bool { return !c.expiresAt.IsZero() && now.After(c.expiresAt) })
	// One connection is left for ordinary requests, unless the broker gives no other.
	last := len(p.idle)+p.lent[ordinary] == 1 && p.failure == nil
	if len(p.idle) == 0 || p.lent[class] == mostLent[class] || class != ordinary && last {
		return nil
	}
	top := len(p.idle) - 1
	c := p.idle[top].conn
	p.idle = slices.Delete(p.idle, top, top+1)
	p.lent[class]++
	// A connection that could be lent in that time gets one successor.
	if !c.replaceAt.IsZero() && now.After(c.replaceAt) {
		p.replace = p.replace || !p.attemptAt.After(c.replaceAt)
	}
	return c
}

func (p *pool) put(c *conn, class class, now time.Time) {
	p.lent[class]--
	p.idle = append(p.idle, idle{c, now})
}

// discard closes a connection, and those that have not been seen to work since the given time.
func (p *pool) discard(c *conn, class class, since time.Time) {
	c.close()
	p.lent[class]--
	p.closeIdle(func(other idle) bool { return !other.since.After(since) })
}

// failed spaces the next attempts to connect.
func (p *pool) failed(now time.Time) { p.failedAt = now }

// trim closes what has not been used since the given time. It keeps the last connection of a listed broker, and none of any other.
func (p *pool) trim(since time.Time, listed bool) {
	p.listed = listed
	var last *conn
	if len(p.idle) > 0 {
		last = p.idle[len(p.idle)-1].conn
	}
	p.closeIdle(func(c idle) bool { return !listed || c.conn != last && c.since.Before(since) })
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

// nextAttempt returns when another connection may be opened, if one is of use. Attempts go one at
// a time, but one that hangs must not hide the broker's return, so others join it, spread over its limit.
func (p *pool) nextAttempt(wanted bool, limit time.Duration, now time.Time) (at time.Time, ok bool) {
	at, every := p.attemptAt, attemptEvery
	if !p.listed {
		every = attemptSeedEvery
	}
	if p.pending {
		at = at.Add(max(joinAfter, limit/(maxConns-1)))
	} else if now.Sub(p.failedAt) < 2*every {
		at = at.Add(every)
	}
	return at, (wanted || p.replace) && p.established()+p.opening < maxConns
}

func (p *pool) attempt(now time.Time) {
	p.opening++
	p.attemptAt, p.pending, p.replace = now, true, false
}

func (p *pool) opened(c *conn, err error, began, now time.Time) {
	p.opening--
	p.pending, p.failure = p.pending && !began.Equal(p.attemptAt), err
	if err == nil {
		p.idle = append(p.idle, idle{c, now})
	} else {
		p.failed(now)
	}
}
