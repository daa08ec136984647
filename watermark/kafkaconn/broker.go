package kafkaconn

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// maxThrottle is the longest pause that a quota can impose on a request.
const maxThrottle = 30 * time.Second

// broker takes the calls to one address. Kafka answers a connection's requests in order, so a slow
// one delays all behind it. Each kind of request therefore has a [queue] with a connection of its own.
type broker struct {
	lifetime  context.Context
	close     context.CancelFunc
	config    Config
	addr      string
	connector *connector

	mu        sync.Mutex // It also guards the shared fields of each queue.
	queues    map[kind]*queue
	timeout   time.Duration      // The broker has this long to answer.
	throttled map[*api]time.Time // A quota forbids each of these requests until then.
}

func newBroker(lifetime context.Context, d *dialer, config Config, addr string, listed bool) *broker {
	b := &broker{
		config:    config,
		addr:      addr,
		connector: newConnector(d, addr, listed),
		queues:    map[kind]*queue{},
		timeout:   config.Timeout,
		throttled: map[*api]time.Time{},
	}
	b.lifetime, b.close = context.WithCancel(lifetime)
	return b
}

// call returns the broker's answer to a request. It returns at once when ctx ends.
func (b *broker) call(ctx context.Context, r request) (reply, error) {
	if ctx.Err() != nil {
		return reply{}, context.Cause(ctx)
	}
	c := &call{request: r, done: make(chan outcome, 1)}
	c.awaitLogin = r.awaitLogin || b.config.OnDemand

	b.mu.Lock()
	q := b.queueFor(r)
	silent := q.add(c)
	timeout := b.timeout
	b.mu.Unlock()

	if silent && r.briefIfSilent {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, askNextAfter, noAnswer(askNextAfter))
		defer cancel()
	}
	answer, err := q.await(ctx, c, timeout)
	if err != nil {
		return reply{}, fmt.Errorf("broker %s: %w", b.addr, err)
	}
	return answer, nil
}

// queueFor returns the queue that a request is to join. The caller holds the lock.
func (b *broker) queueFor(r request) *queue {
	if b.config.OnDemand && b.queue(anyKind).free() {
		return b.queue(anyKind)
	}
	shortest := b.queue(r.kind)
	for k := r.kind; shortest.length() > 0 && k.number+1 < r.connections; {
		k.number++
		if other := b.queue(k); other.length() < shortest.length() {
			shortest = other
		}
	}
	return shortest
}

// queue returns the queue of a kind, and starts it if there is none. The caller holds the lock.
func (b *broker) queue(k kind) *queue {
	if b.queues[k] == nil {
		b.queues[k] = startQueue(b, k)
	}
	return b.queues[k]
}

// removeIfEmpty forgets a queue that has no call, and reports whether it did.
func (b *broker) removeIfEmpty(q *queue) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if q.length() > 0 {
		return false
	}
	delete(b.queues, q.kind)
	return true
}

// inUse reports whether any call is under way.
func (b *broker) inUse() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, q := range b.queues {
		if q.length() > 0 {
			return true
		}
	}
	return false
}

// connected reports whether any connection is open.
func (b *broker) connected() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, q := range b.queues {
		if q.connected {
			return true
		}
	}
	return false
}

// answerTime returns how long the broker has to answer a request.
func (b *broker) answerTime() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.timeout
}

// answered fits an on-demand client's timeout to an answer that took so long.
func (b *broker) answered(took time.Duration) {
	if !b.config.OnDemand {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.timeout = max(b.config.Timeout, 2*took)
}

// timedOut doubles an on-demand client's timeout.
func (b *broker) timedOut() {
	if !b.config.OnDemand {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	doubled := min(2*b.timeout, b.connector.dialer.config.Net.ReadTimeout)
	b.timeout = max(b.config.Timeout, doubled)
}

// throttle keeps a request off every connection for a while, so that none is used to get around a quota.
func (b *broker) throttle(a *api, pause time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	until := time.Now().Add(min(pause, maxThrottle))
	if until.After(b.throttled[a]) {
		b.throttled[a] = until
	}
}

// awaitQuota returns once a request may be sent. It fails at once if the pause is too long to wait out.
func (b *broker) awaitQuota(a *api) error {
	b.mu.Lock()
	pause := time.Until(b.throttled[a])
	tooLong := pause > b.timeout/2
	b.mu.Unlock()
	if tooLong {
		return throttled(b.config.Name, pause)
	}
	return sleep(b.lifetime, pause)
}

// sleep waits for the duration, which may be negative, or fails when ctx ends.
func sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
