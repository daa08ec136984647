package main

import (
	"context"
	"encoding/binary"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// request is one that a client really sent.
type request struct {
	Key   kmsg.Key
	At    time.Time
	Bytes int
}

// commit is an OffsetCommit that was answered.
type commit struct {
	sentAt time.Time
	// at is when the broker could start on it. It takes a connection's requests
	// one by one, and sarama's commits queue behind its long-poll Fetch.
	at      time.Time
	offsets map[int32]int64
}

// tap is a dialer that notes what passes on its connections, so that nothing
// is counted on a client's own word.
type tap struct {
	onCommit func() // If set, called when a commit is answered.

	mu       sync.Mutex
	requests []request
	commits  []commit
}

func (t *tap) Dial(network, addr string) (net.Conn, error) {
	return t.dialContext(context.Background(), network, addr)
}

func (t *tap) dialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: 10 * time.Second}).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return &tappedConn{Conn: conn, tap: t}, nil
}

// on routes a config's connections through the tap.
func (t *tap) on(config *sarama.Config) *sarama.Config {
	config.Net.Proxy.Enable = true
	config.Net.Proxy.Dialer = t
	return config
}

func (t *tap) seen() ([]request, []commit) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.requests), slices.Clone(t.commits)
}

type tappedConn struct {
	net.Conn

	tap        *tap
	unanswered []commit // One for each request, with no offsets unless it is a commit. Under tap.mu.
	answeredAt time.Time
	size       []byte // As much as has come of the next response's length.
	left       int    // Of the response that is being read.
}

// Write relies on both clients writing each request in one piece.
func (c *tappedConn) Write(frame []byte) (int, error) {
	sent := commit{sentAt: time.Now()}
	header := kbin.Reader{Src: frame[4:]}
	key := kmsg.Key(header.Int16())
	version := header.Int16()
	if key == kmsg.OffsetCommit {
		sent.offsets = committedOffsets(&header, version)
	}
	c.tap.mu.Lock()
	c.tap.requests = append(c.tap.requests, request{key, sent.sentAt, len(frame)})
	c.unanswered = append(c.unanswered, sent)
	c.tap.mu.Unlock()
	return c.Conn.Write(frame)
}

func committedOffsets(r *kbin.Reader, version int16) map[int32]int64 {
	r.Int32()          // Correlation ID.
	r.NullableString() // Client ID.
	body := kmsg.OffsetCommitRequest{Version: version}
	if body.IsFlexible() {
		kmsg.SkipTags(r)
	}
	if body.ReadFrom(r.Src) != nil {
		return nil
	}
	offsets := map[int32]int64{}
	for _, topic := range body.Topics {
		for _, p := range topic.Partitions {
			offsets[p.Partition] = p.Offset
		}
	}
	return offsets
}

func (c *tappedConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	for rest := b[:n]; len(rest) > 0; {
		if c.left == 0 {
			c.size = append(c.size, rest[0])
			rest = rest[1:]
			if len(c.size) == 4 {
				c.left = int(binary.BigEndian.Uint32(c.size))
				c.size = c.size[:0]
			}
			continue
		}
		taken := min(c.left, len(rest))
		c.left -= taken
		rest = rest[taken:]
		if c.left == 0 {
			c.answered()
		}
	}
	return n, err
}

func (c *tappedConn) answered() {
	c.tap.mu.Lock()
	first := c.unanswered[0]
	c.unanswered = c.unanswered[1:]
	first.at = latest(first.sentAt, c.answeredAt)
	if first.offsets != nil {
		c.tap.commits = append(c.tap.commits, first)
	}
	c.answeredAt = time.Now()
	c.tap.mu.Unlock()
	if first.offsets != nil && c.tap.onCommit != nil {
		c.tap.onCommit()
	}
}
