package neighbors_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
)

// deadLetters is a publisher that counts.
type deadLetters struct{ atomic.Int64 }

func (d *deadLetters) Publish(_ string, messages ...*message.Message) error {
	d.Add(int64(len(messages)))
	return nil
}

func (*deadLetters) Close() error { return nil }

func (s *service) poisonQueue() message.HandlerMiddleware {
	poison, err := middleware.PoisonQueue(&s.deadLetters, "dead-letters")
	require.NoError(s.t, err)
	return poison
}

// filteredPoisonQueue spares the messages that were reported.
func (s *service) filteredPoisonQueue() message.HandlerMiddleware {
	poison, err := middleware.PoisonQueueWithFilter(&s.deadLetters, "dead-letters", func(err error) bool {
		return !errors.Is(err, headgate.ErrUnavailable)
	})
	require.NoError(s.t, err)
	return poison
}

// expiringKeys is a deduplicator's store. Watermill's own starts a goroutine that never ends.
type expiringKeys struct {
	window time.Duration
	mu     sync.Mutex
	seen   map[string]time.Time
}

func (k *expiringKeys) IsDuplicate(_ context.Context, key string) (bool, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Since(k.seen[key]) < k.window {
		return true, nil
	}
	k.seen[key] = time.Now()
	return false, nil
}

func deduplicator(window time.Duration) message.HandlerMiddleware {
	d := &middleware.Deduplicator{
		KeyFactory: func(msg *message.Message) (string, error) { return msg.UUID, nil },
		Repository: &expiringKeys{window: window, seen: map[string]time.Time{}},
		Timeout:    time.Minute, // Each handler would write the default here, with no lock.
	}
	return d.Middleware
}

func retry(tries int, interval time.Duration) message.HandlerMiddleware {
	return middleware.Retry{MaxRetries: tries - 1, InitialInterval: interval, MaxInterval: interval, Multiplier: 1}.Middleware
}

func chain(all ...message.HandlerMiddleware) []message.HandlerMiddleware { return all }
