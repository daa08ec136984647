package kafkaconn_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/headgate/headgate/watermark/kafkaconn"
)

// replaying is a connection that asks the broker once, and answers a repeat itself.
// So the time of a call is the client's CPU, without the broker's.
type replaying struct {
	net.Conn

	asked  int // This is the size of the latest request.
	reply  []byte
	unread bytes.Reader
}

func (c *replaying) Read(p []byte) (int, error) { return c.unread.Read(p) }

func (c *replaying) Write(frame []byte) (int, error) {
	const idAt, idEnd = 8, 12
	if len(frame) != c.asked { // sarama writes partitions in another order each time.
		var size [4]byte
		if _, err := c.Conn.Write(frame); err != nil {
			return 0, err
		}
		if _, err := io.ReadFull(c.Conn, size[:]); err != nil {
			return 0, err
		}
		c.asked = len(frame)
		c.reply = append(size[:], make([]byte, binary.BigEndian.Uint32(size[:]))...)
		if _, err := io.ReadFull(c.Conn, c.reply[len(size):]); err != nil {
			return 0, err
		}
	}
	copy(c.reply[4:], frame[idAt:idEnd])
	c.unread.Reset(c.reply)
	return len(frame), nil
}

// Run it with -cpu 1, so that the garbage collector's work counts.
func BenchmarkTenThousandPartitions(b *testing.B) {
	const topic, partitions = "large", 10_000
	all := map[string][]int32{}
	var commits kadm.Offsets
	for p := range int32(partitions) {
		commits.AddOffset(topic, p, 1, -1)
		all[topic] = append(all[topic], p)
	}
	broker := startBroker(b, kfake.SeedTopics(partitions, topic))
	require.NoError(b, kadm.NewClient(broker.Client(b)).CommitAllOffsets(b.Context(), "graph", commits))
	client := connect(b, broker, withDialer(func(network, addr string) (net.Conn, error) {
		conn, err := net.Dial(network, addr)
		return &replaying{Conn: conn}, err
	}))
	for _, c := range []struct {
		name string
		call func() error
	}{
		{"Describe", func() error { _, err := client.Metadata(b.Context(), topic); return err }},
		{"Commits", func() error { _, _, err := client.Commits(b.Context(), "graph", all); return err }},
		{"Ends", func() error {
			return client.OffsetsFrom(b.Context(), 0, kafkaconn.End, client.ByLeader(all)[0])[topic][partitions-1].Err
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			require.NoError(b, c.call())
			for b.Loop() {
				require.NoError(b, c.call())
			}
		})
	}
}
