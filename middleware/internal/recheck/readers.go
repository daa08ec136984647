package recheck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/middleware/internal/retry"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

const (
	checkReadersEvery = 5 * time.Second
	// searchLasts is how long the result of a search for readers is kept, since that asks about every group.
	searchLasts = time.Minute
	// missesToBeSure is how many searches in a row must find no reader. A group shows none during a rebalance.
	missesToBeSure = 2
)

// readerCheck notices that the recheck topic has copies, and nothing reads it. It asks Kafka nothing
// while this gate reads the topic. Otherwise the reader may be another instance, or another service.
type readerCheck struct {
	kafka     *kafkaconn.Client
	newClient func() (sarama.Client, error)
	topic     string
	logger    watermill.LoggerAdapter

	// subscribers counts this gate's own that read the topic.
	subscribers atomic.Int64
	// records counts what the topic has while no reader is found.
	records atomic.Int64

	// The rest belongs to run.
	searchedAt time.Time
	misses     int // The searches in a row that found no reader.
	loggedAt   time.Time
}

// unread returns the number of copies on the topic if nothing reads it, and otherwise zero.
func (r *readerCheck) unread() int64 {
	if r.subscribers.Load() > 0 {
		return 0
	}
	return r.records.Load()
}

// run checks until ctx ends.
func (r *readerCheck) run(ctx context.Context) {
	for sleep(ctx, checkReadersEvery) {
		r.check(ctx)
	}
}

func (r *readerCheck) check(ctx context.Context) {
	searchedLately := time.Since(r.searchedAt) < searchLasts
	foundLately := searchedLately && r.misses == 0
	if r.subscribers.Load() > 0 || foundLately {
		r.reset()
		return
	}
	records, err := r.countRecords(ctx)
	if err != nil {
		return // The check of the topic reports that, or the tracker.
	}
	if records == 0 {
		r.reset()
		return
	}

	if r.misses < missesToBeSure || !searchedLately {
		r.searchedAt = time.Now()
		if r.hasSubscribedGroup() {
			r.reset()
			return
		}
		r.misses++
	}
	if r.misses >= missesToBeSure {
		r.report(records)
	}
}

func (r *readerCheck) reset() {
	r.records.Store(0)
	r.misses = 0
	r.loggedAt = time.Time{}
}

func (r *readerCheck) report(records int64) {
	r.records.Store(records)
	if time.Since(r.loggedAt) > retry.LogAgainAfter {
		r.loggedAt = time.Now()
		err := fmt.Errorf("no consumer group is subscribed to topic %q: add a handler for it", r.topic)
		r.logger.Error("Nothing reads the copies", err, watermill.LogFields{"recheck_topic": r.topic, "copies": records})
	}
}

func (r *readerCheck) countRecords(ctx context.Context) (int64, error) {
	metadata, err := r.kafka.Metadata(ctx, r.topic)
	topic := metadata.Topics[r.topic]
	if err := cmp.Or(err, topic.Err); err != nil {
		return 0, err
	}
	var partitions []int32
	for p := range int32(topic.Partitions) {
		partitions = append(partitions, p)
	}
	oldest := r.kafka.Offsets(ctx, kafkaconn.Oldest, r.topic, partitions)
	ends := r.kafka.Offsets(ctx, kafkaconn.End, r.topic, partitions)

	var records int64
	for _, p := range partitions {
		if err := cmp.Or(oldest[p].Err, ends[p].Err); err != nil {
			return 0, err
		}
		records += ends[p].Offset - oldest[p].Offset
	}
	return records, nil
}

// hasSubscribedGroup reports whether Kafka shows a group with a member that is subscribed to the topic.
// A failure finds no reader, since a false notice costs less than copies that nobody checks.
func (r *readerCheck) hasSubscribedGroup() bool {
	client, err := r.newClient()
	if err != nil {
		return false
	}
	defer func() { _ = client.Close() }()
	if client.RefreshMetadata(r.topic) != nil {
		return false
	}
	for _, broker := range client.Brokers() {
		groups, _ := groupsOf(broker, client.Config())
		if slices.ContainsFunc(groups, r.isSubscribed) {
			return true
		}
	}
	return false
}

// groupsOf describes the groups that a broker coordinates, in two requests. sarama's
// ClusterAdmin would first look up the coordinator of each.
func groupsOf(broker *sarama.Broker, config *sarama.Config) ([]*sarama.GroupDescription, error) {
	if err := broker.Open(config); err != nil && !errors.Is(err, sarama.ErrAlreadyConnected) {
		return nil, err
	}
	listed, err := broker.ListGroups(&sarama.ListGroupsRequest{Version: 2})
	if err != nil || len(listed.Groups) == 0 {
		return nil, err
	}
	described, err := broker.DescribeGroups(&sarama.DescribeGroupsRequest{Version: 2, Groups: slices.Collect(maps.Keys(listed.Groups))})
	if err != nil {
		return nil, err
	}
	return described.Groups, nil
}

func (r *readerCheck) isSubscribed(group *sarama.GroupDescription) bool {
	for _, member := range group.Members {
		subscription, err := member.GetMemberMetadata()
		if err == nil && subscription != nil && slices.Contains(subscription.Topics, r.topic) {
			return true
		}
	}
	return false
}
