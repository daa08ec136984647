package kafkaconn

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/IBM/sarama"
)

const (
	// memberTimeout is how soon a member leaves a frozen broker. One that is only slow gets more.
	memberTimeout = 2 * time.Second
	// loginTime is what a SASL login may add, since it takes seconds on a cloud broker.
	loginTime = 8 * time.Second
)

// Member asks Kafka about a subscriber's own group, and commits for it. It has connections of its own,
// since requests on sarama's queue behind its fetches. Nobody polls it, so each lookup begins with
// metadata, and it keeps a connection only to the coordinator. It is safe for concurrent use.
type Member struct {
	client *Client
	config sarama.Config
	group  string
	turn   chan struct{} // It has one slot, which the call in progress holds.
}

// Partition names a partition of a topic.
type Partition struct {
	Topic string
	Index int32
}

// OffsetAndMetadata is what is committed for a partition.
type OffsetAndMetadata struct {
	Offset   int64
	Metadata string
}

// Commit is one request of a group's member.
type Commit struct {
	MemberID   string
	Generation int32
	Offsets    map[Partition]OffsetAndMetadata
}

// NewMember returns a member that connects at its first call. If clusterID is set, it uses no other cluster.
func NewMember(brokers []string, config *sarama.Config, group, clusterID string) (*Member, error) {
	client, err := New(Config{Brokers: brokers, Sarama: config, Name: "the subscriber", ClusterID: clusterID, Timeout: memberTimeout, OnDemand: true})
	if err != nil {
		return nil, err
	}
	return &Member{client: client, config: *config, group: group, turn: make(chan struct{}, 1)}, nil
}

// LoginTime returns how much longer than a request a new connection may take.
func (m *Member) LoginTime() time.Duration {
	if m.config.Net.SASL.Enable {
		return loginTime
	}
	return 0
}

// Disconnect waits for a call in progress, and closes every connection. The member can be used again.
func (m *Member) Disconnect() {
	m.turn <- struct{}{}
	defer func() { <-m.turn }()
	m.client.disconnect("")
}

// inTurn makes a call once no other is in progress.
func (m *Member) inTurn(ctx context.Context, call func() error) error {
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
		return call()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// disconnectOthers leaves only the connections to the coordinator.
func (m *Member) disconnectOthers() {
	var addr string
	if id, ok := m.client.knownCoordinator(m.group); ok {
		addr, _ = m.client.addr(id)
	}
	m.client.disconnect(addr)
}

// Ping returns nil once a broker of the member's cluster has answered.
func (m *Member) Ping(ctx context.Context) error {
	return m.inTurn(ctx, func() error {
		_, err := m.client.Metadata(ctx)
		m.disconnectOthers()
		return err
	})
}

// withCoordinator makes a call to the group's coordinator, which it looks up if need be.
// If the call shows that the group may have moved, the next one looks again.
func (m *Member) withCoordinator(ctx context.Context, call func(coordinator int32) error) error {
	return m.inTurn(ctx, func() error {
		id, known := m.client.knownCoordinator(m.group)
		if !known {
			_, err := m.client.Metadata(ctx)
			if err == nil {
				id, err = m.client.coordinator(ctx, m.group)
			}
			if err != nil {
				return fmt.Errorf("cannot find the group's coordinator: %w", err)
			}
		}
		err := call(id)
		if mayHaveMoved(ctx, err) {
			m.client.distrust(id, m.group)
		} else if !known {
			m.disconnectOthers()
		}
		return err
	})
}

// Connect finds the group's coordinator and logs in to it, unless that is done.
func (m *Member) Connect(ctx context.Context) error {
	return m.withCoordinator(ctx, func(coordinator int32) error {
		addr, err := m.client.addr(coordinator)
		if err == nil && !m.client.broker(addr).connected() {
			_, err = m.client.ask(ctx, coordinator, metadataRequest(nil))
		}
		return err
	})
}

// Commit returns the partitions that were committed, and an error unless that is all of them.
func (m *Member) Commit(ctx context.Context, commit Commit) (committed []Partition, _ error) {
	body := sarama.NewOffsetCommitRequest(&m.config, m.group)
	body.ConsumerID = commit.MemberID
	body.ConsumerGroupGeneration = commit.Generation
	if id := m.config.Consumer.Group.InstanceId; id != "" {
		body.GroupInstanceId = &id
	}
	var timestamp int64 // Only version 1 has one. In any other, sarama logs a line for each that isn't zero.
	if body.Version == 1 {
		timestamp = sarama.ReceiveTime
	}
	for p, offset := range commit.Offsets {
		body.AddBlockWithLeaderEpoch(p.Topic, p.Index, offset.Offset, -1, timestamp, offset.Metadata)
	}
	send := func(b *sarama.Broker, version int16) (r reply, err error) {
		// The subscriber's own version is kept if possible, since its retention setting means the same there.
		body.Version = min(body.Version, version)
		r.commit, err = b.CommitOffset(body)
		return r, err
	}
	err := m.withCoordinator(ctx, func(coordinator int32) error {
		answer, err := m.client.ask(ctx, coordinator, request{kind: kind{api: apiOffsetCommit}, send: send, write: true})
		if err != nil {
			return err
		}
		for p := range commit.Offsets {
			code, answered := answer.commit.Errors[p.Topic][p.Index]
			switch {
			case !answered:
				err = sarama.ErrIncompleteResponse
			case code != sarama.ErrNoError:
				err = code
			default:
				committed = append(committed, p)
			}
		}
		return err
	})
	return committed, err
}

// Committed returns the group's commit on each partition. Its offset is NoCommit if there is none.
func (m *Member) Committed(ctx context.Context, partitions ...Partition) (map[Partition]OffsetAndMetadata, error) {
	asked := byTopic(partitions)
	commits := map[Partition]OffsetAndMetadata{}
	err := m.withCoordinator(ctx, func(int32) error {
		offsets, _, err := m.client.Commits(ctx, m.group, asked)
		for topic, found := range offsets {
			for i, commit := range found {
				commits[Partition{topic, asked[topic][i]}] = OffsetAndMetadata{Offset: commit.Offset, Metadata: commit.Metadata}
				err = cmp.Or(err, commit.Err)
			}
		}
		return err
	})
	return commits, err
}

// CommittedOnTopic is [Member.Committed] for all of a topic's partitions in their order.
func (m *Member) CommittedOnTopic(ctx context.Context, topic string) ([]OffsetAndMetadata, error) {
	var partitions []Partition
	err := m.inTurn(ctx, func() error {
		defer m.disconnectOthers()
		metadata, err := m.client.Metadata(ctx, topic)
		for index := range int32(metadata.Topics[topic].Partitions) {
			partitions = append(partitions, Partition{topic, index})
		}
		return cmp.Or(err, metadata.Topics[topic].Err)
	})
	if err != nil {
		return nil, err
	}
	committed, err := m.Committed(ctx, partitions...)
	if err != nil {
		return nil, err
	}
	commits := make([]OffsetAndMetadata, len(partitions))
	for i, p := range partitions {
		commits[i] = committed[p]
	}
	return commits, nil
}

// Bounds is a partition's oldest offset and its end, or why they are not known.
type Bounds struct {
	Oldest int64
	End    int64
	Err    error
}

// Bounds reads the bounds of some of a topic's partitions, with two requests for each leader.
func (m *Member) Bounds(ctx context.Context, topic string, partitions ...int32) map[int32]Bounds {
	var oldest, ends map[int32]Offset
	err := m.inTurn(ctx, func() error {
		defer m.disconnectOthers()
		metadata, err := m.client.Metadata(ctx, topic)
		if err := cmp.Or(err, metadata.Topics[topic].Err); err != nil {
			return err
		}
		oldest = m.client.Offsets(ctx, Oldest, topic, partitions)
		ends = m.client.Offsets(ctx, End, topic, partitions)
		return nil
	})
	bounds := make(map[int32]Bounds, len(partitions))
	for _, p := range partitions {
		bounds[p] = Bounds{Oldest: oldest[p].Offset, End: ends[p].Offset, Err: cmp.Or(err, oldest[p].Err, ends[p].Err)}
	}
	return bounds
}

func byTopic(partitions []Partition) Partitions {
	sorted := Partitions{}
	for _, p := range partitions {
		sorted[p.Topic] = append(sorted[p.Topic], p.Index)
	}
	return sorted
}
