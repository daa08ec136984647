package claim

import (
	"slices"
	"sync"
)

// gates reports whether the attachment has anything to do with a topic.
func (a *Attachment) gates(topic string) bool { return !slices.Contains(a.config.Ungated, topic) }

// beginReading is called when a session, or a partition with no group, begins to read a gated topic.
func (a *Attachment) beginReading(topic string) {
	a.config.Losses.Begin(topic, a.subscriber.ConsumerGroup)
	a.topics.begin(topic)
}

// readTopics keeps a topic covered from its first session until its last subscription shuts down.
// So the gate's counters outlast a rebalance, and its status goes on while Kafka is out of reach.
type readTopics struct {
	gate Topics

	mu     sync.Mutex
	topics map[string]*readTopic
	latest string
}

type readTopic struct {
	readers int
	// covered is false if no dependency applies to the topic.
	covered bool
}

func (r *readTopics) begin(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.topics == nil {
		r.topics = map[string]*readTopic{}
	}
	if r.topics[name] == nil {
		// If this fails, the middleware says so at the first message. The handler may have no middleware.
		r.topics[name] = &readTopic{covered: r.gate.Cover(name) == nil}
	}
	r.topics[name].readers++
	r.latest = name
}

// end undoes begin. Unless the subscription is shutting down, another session will follow.
func (r *readTopics) end(name string, shuttingDown bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	topic := r.topics[name]
	topic.readers--
	if topic.readers > 0 || !shuttingDown {
		return
	}
	delete(r.topics, name)
	if topic.covered {
		r.gate.Uncover(name)
	}
}

// isCovered reports whether the gate has a dependency on a topic that is being read.
func (r *readTopics) isCovered(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	topic := r.topics[name]
	return topic != nil && topic.covered
}

// latestName returns the topic whose reading began last, or "" if there has been none.
func (r *readTopics) latestName() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.latest
}
