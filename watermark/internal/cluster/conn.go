package cluster

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type versionRange struct{ least, most int16 }

// spoken has the versions of each request that this package can read the answer to.
var spoken = map[kmsg.Key]versionRange{
	kmsg.Metadata:        {4, 10}, // Below 4 it creates topics. 10 has their IDs.
	kmsg.FindCoordinator: {0, 3},
	kmsg.OffsetFetch:     {2, 7}, // Below 2 it has no error for the group. From 8 it has another form.
	kmsg.ListOffsets:     {1, 6},
	kmsg.Fetch:           {4, 10}, // 10 is the first with zstd, and the last that the leader always answers itself.
	kmsg.DescribeConfigs: {0, 4},
}

var errHungUp = errors.New("the connection was closed")

// conn is a connection to a broker. It carries one request at a time.
type conn struct {
	socket    net.Conn
	reader    *bufio.Reader
	close     func()
	dialer    *dialer
	offered   map[kmsg.Key]versionRange
	clusterID string
	sent      int32  // The latest correlation ID.
	frame     []byte // The latest request.

	openedAt time.Time
	// A login may last for a time only. Both are zero if it doesn't.
	replaceAt, expiresAt time.Time
}

// encode makes r the next request, in the highest version that both sides know.
func (c *conn) encode(r kmsg.Request) error {
	if key := kmsg.Key(r.Key()); key != kmsg.ApiVersions {
		theirs, offered := c.offered[key]
		ours := spoken[key]
		r.SetVersion(min(ours.most, theirs.most))
		if !offered || r.GetVersion() < max(ours.least, theirs.least) {
			return fmt.Errorf("it offers no %s request of version %d to %d", key.Name(), ours.least, ours.most)
		}
	}
	c.sent++
	if c.frame = c.dialer.formatter.AppendRequest(c.frame[:0], r, c.sent); c.frame == nil {
		return fmt.Errorf("a name is too long for a %s request", kmsg.NameForKey(r.Key()))
	}
	return nil
}

// exchange sends the encoded request, and reads its answer into response.
// After an error the connection is of no use.
func (c *conn) exchange(response kmsg.Response, limit time.Duration) error {
	limits, now := &c.dialer.config.Net, time.Now()
	// A dialer's connection may have no deadlines, but it can be closed.
	limit = min(limit, limits.ReadTimeout)
	late := time.AfterFunc(limit, c.close)
	_ = c.socket.SetWriteDeadline(now.Add(limits.WriteTimeout))
	frame, err := c.transfer()
	if !late.Stop() {
		return noAnswer(limit)
	}
	if err != nil {
		return err
	}

	header := kbin.Reader{Src: frame}
	if id := header.Int32(); id != c.sent {
		return fmt.Errorf("it answered request %d, and not %d", id, c.sent)
	}
	if response.IsFlexible() {
		kmsg.SkipTags(&header)
	}
	if err := response.ReadFrom(header.Src); err != nil {
		return fmt.Errorf("its answer to %s can't be read: %w", kmsg.NameForKey(response.Key()), err)
	}
	return c.checkCluster(response)
}

func (c *conn) transfer() ([]byte, error) {
	var prefix [4]byte
	if _, err := c.socket.Write(c.frame); err != nil {
		return nil, hungUp(err)
	}
	if _, err := io.ReadFull(c.reader, prefix[:]); err != nil {
		return nil, hungUp(err)
	}
	size := binary.BigEndian.Uint32(prefix[:])
	if size > uint32(sarama.MaxResponseSize) {
		return nil, fmt.Errorf("an answer of %d bytes is too large, or is not Kafka's protocol", size)
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(c.reader, frame); err != nil {
		return nil, hungUp(err)
	}
	return frame, nil
}

// checkCluster lets no answer through from another cluster. A connection's
// first is Metadata, and a proxy may change what lies behind it later.
func (c *conn) checkCluster(response kmsg.Response) error {
	switch r := response.(type) {
	case *kmsg.ApiVersionsResponse:
		return nil
	case *kmsg.MetadataResponse:
		if c.clusterID = ""; r.ClusterID != nil {
			c.clusterID = *r.ClusterID
		}
	}
	return c.dialer.identity.check(c.clusterID)
}

func hungUp(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	return fmt.Errorf("%w: %w", errHungUp, err)
}

// noAnswer is the error for a wait of that length.
type noAnswer time.Duration

func (n noAnswer) Error() string { return fmt.Sprintf("no answer within %s", time.Duration(n)) }
