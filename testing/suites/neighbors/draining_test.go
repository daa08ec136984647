package neighbors_test

import (
	"context"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"
)

// drainingSubscriber closes its channel only when every handler has returned. A router that is
// closing holds a mutex which it wants again once the channel closes. If a handler slept then, fake time would stop.
type drainingSubscriber struct {
	message.Subscriber

	handling sync.WaitGroup
}

func (d *drainingSubscriber) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	in, err := d.Subscriber.Subscribe(ctx, topic)
	if err != nil {
		return nil, err
	}
	out := make(chan *message.Message)
	go func() {
		defer close(out)
		for msg := range in {
			d.handling.Add(1)
			out <- msg
		}
		d.handling.Wait()
	}()
	return out, nil
}

// count must be the router's first middleware.
func (d *drainingSubscriber) count(h message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		defer d.handling.Done()
		return h(msg)
	}
}
