package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// request is a request of a kind that is listed in spoken. It may reach the broker twice.
type request struct {
	body  kmsg.Request
	group string // Set if that group alone may make it slow.
}

// throttled is the error for a request that a quota forbids for that long yet.
type throttled time.Duration

func (t throttled) Error() string {
	return fmt.Sprintf("a quota throttles the tracker for another %s", time.Duration(t).Round(time.Millisecond))
}

// send returns the broker's answer, of type R. It waits up to limit for a connection, and then
// gives the request its full time, or behind a long queue none would succeed. It gives up
// at once when ctx ends, and doesn't touch the request after it has returned.
func send[R kmsg.Response](ctx context.Context, p *pool, r request, limit time.Duration) (response R, err error) {
	wait, cancel := context.WithTimeoutCause(ctx, limit, noAnswer(limit))
	defer cancel()
	began := time.Now()
	err = awaitQuota(wait, p.throttledFor(r.body.Key()), limit)
	for again, first := err == nil, true; again; first = false {
		var c *lent
		if c, err = p.take(wait, r); err != nil {
			break
		}
		var answer kmsg.Response
		if answer, err = use(ctx, p, c, r); err == nil {
			return answer.(R), nil
		}
		// Brokers and load balancers close idle connections, and that shows only at the next use.
		again = errors.Is(err, errHungUp) && (first || c.openedAt.Before(began))
	}
	return response, fmt.Errorf("broker %s: %w", p.addr, err)
}

func awaitQuota(ctx context.Context, pause, limit time.Duration) error {
	if pause <= 0 {
		return nil
	}
	if pause > limit/2 {
		return throttled(pause)
	}
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// use awaits the answer even when the caller doesn't, since that saves the connection.
func use(ctx context.Context, p *pool, c *lent, r request) (kmsg.Response, error) {
	if err := c.encode(r.body); err != nil {
		p.put(c, 0)
		return nil, err
	}
	response, done := r.body.ResponseKind(), make(chan error, 1)
	go func() {
		err := c.exchange(response, p.dialer.timeout)
		if err == nil {
			p.put(c, throttleOf(response))
		} else {
			p.discard(c)
		}
		done <- err
	}()
	select {
	case err := <-done:
		return response, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// throttleOf returns for how long after this answer the broker will not read from its connection.
func throttleOf(response kmsg.Response) time.Duration {
	if r, ok := response.(kmsg.ThrottleResponse); ok {
		if millis, afterwards := r.Throttle(); afterwards {
			return time.Duration(millis) * time.Millisecond
		}
	}
	return 0
}
