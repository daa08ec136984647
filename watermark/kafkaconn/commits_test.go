package kafkaconn_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

// crowd is groups with one coordinator, which is 50 ms away. Group i has committed offset i.
type crowd struct {
	*rig.Kafka

	t      *testing.T
	client *kafkaconn.Client
	topic  string
	groups []string
}

func newCrowd(t *testing.T, size int, limit time.Duration, edit func(*faulty.Cluster)) *crowd {
	k := rig.NewFaulty(t)
	c := &crowd{Kafka: k, t: t, topic: k.TopicWith(t, size)}
	for i := 0; len(c.groups) < size; i++ {
		if group := fmt.Sprint("group-", i); k.Faulty.CoordinatorFor(group) == 0 {
			k.Commit(t, group, c.topic, 0, int64(len(c.groups)))
			c.groups = append(c.groups, group)
		}
	}
	if edit != nil {
		edit(k.Faulty)
	}
	config := sarama.NewConfig()
	config.ClientID = rig.TrackerID
	c.client = clientOf(t, kafkaconn.Config{Brokers: k.Brokers(), Sarama: config, Timeout: limit})
	rig.Insist(t, func(ctx context.Context) error {
		if _, err := c.client.Describe(ctx, c.topic); err != nil {
			return err
		}
		_, err := c.client.Groups(ctx)
		return err
	})
	rig.OnTrackerReply(k.Faulty, func(faulty.Call, *kmsg.OffsetFetchResponse) error {
		time.Sleep(50 * time.Millisecond)
		return nil
	})
	return c
}

// read reads the first groups at once, checks the commits that it gets, and returns each group's error.
func (c *crowd) read(ctx context.Context, count int) []error {
	errs := make([]error, count)
	var calls sync.WaitGroup
	for i, group := range c.groups[:count] {
		calls.Go(func() {
			commits, _, err := c.client.Commits(ctx, group, kafkaconn.Partitions{c.topic: {0}})
			if errs[i] = err; err == nil {
				assert.Equal(c.t, []kafkaconn.Offset{{Offset: int64(i)}}, commits[c.topic])
			}
		})
	}
	calls.Wait()
	return errs
}

func (c *crowd) requests(name string) int {
	return rig.TrafficSince(c.Faulty, time.Time{}).ByKind()[name]
}

func withoutBatches(cluster *faulty.Cluster) {
	rig.OnTrackerReply(cluster, func(_ faulty.Call, reply *kmsg.ApiVersionsResponse) error {
		i := slices.IndexFunc(reply.ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) bool { return k.ApiKey == kmsg.OffsetFetch.Int16() })
		reply.ApiKeys[i].MaxVersion = 7
		return nil
	})
}

func groupsIn(call faulty.Call) []string {
	request := call.Request.(*kmsg.OffsetFetchRequest)
	groups := []string{request.Group}
	for _, group := range request.Groups {
		groups = append(groups, group.Group)
	}
	return groups
}

func TestGroupsThatWaitForAConnectionShareARequest(t *testing.T) {
	t.Parallel()
	c := newCrowd(t, 200, timeout, nil)
	const denied, leftOut = 100, 150
	c.Faulty.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Group: c.groups[denied], Err: kerr.GroupAuthorizationFailed, Count: -1})
	rig.OnTrackerReply(c.Faulty, func(call faulty.Call, reply *kmsg.OffsetFetchResponse) error {
		reply.Groups = slices.DeleteFunc(reply.Groups, func(g kmsg.OffsetFetchResponseGroup) bool { return g.Group == c.groups[leftOut] })
		if groupsIn(call)[0] == c.groups[leftOut] {
			reply.ErrorCode = kerr.UnknownServerError.Code // It happened to go alone.
		}
		return nil
	})
	for i, err := range c.read(t.Context(), 200) {
		switch i {
		case denied:
			assert.ErrorIs(t, err, kafkaconn.ErrDenied)
		case leftOut:
			assert.ErrorContains(t, err, c.groups[leftOut], "a group that is left out doesn't pass for one with no commits")
		default:
			assert.NoError(t, err)
		}
	}
	assert.Less(t, c.requests("OffsetFetch"), 200/3)
}

func TestGroupsGoOneByOneToABrokerWithNoVersion8(t *testing.T) {
	t.Parallel()
	c := newCrowd(t, 30, timeout, withoutBatches)
	assert.Equal(t, make([]error, 30), c.read(t.Context(), 30))
	assert.Equal(t, 30, c.requests("OffsetFetch"))
}

func TestOneGroupThatIsNeverAnsweredHoldsUpNoOtherInItsRequest(t *testing.T) {
	t.Parallel()
	c := newCrowd(t, 200, time.Hour, nil)
	const stuck = 100
	rig.OnTrackerReply(c.Faulty, func(call faulty.Call, _ *kmsg.OffsetFetchResponse) error {
		if slices.Contains(groupsIn(call), c.groups[stuck]) {
			<-t.Context().Done()
		}
		return nil
	})
	// No request times out before sarama's 30 s, so the others have to be asked again.
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Second)
	defer cancel()
	for i, err := range c.read(ctx, 200) {
		assert.Equal(t, i == stuck, err != nil, "group %d: %v", i, err)
	}
}

func TestOnlyAFailureOfTheCoordinatorCostsALookup(t *testing.T) {
	t.Parallel()
	const connections = 6
	c := newCrowd(t, connections+1, time.Hour, nil)
	last := c.groups[connections]
	readLast := func(limit time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		defer cancel()
		_, _, err := c.client.Commits(ctx, last, kafkaconn.Partitions{c.topic: {0}})
		return err
	}

	kept, letGo := context.WithCancel(t.Context())
	rig.OnTrackerReply(c.Faulty, func(faulty.Call, *kmsg.OffsetFetchResponse) error {
		<-kept.Done()
		return nil
	})
	for i, group := range c.groups[:connections] {
		rig.Go(t, func(ctx context.Context) error {
			_, _, err := c.client.Commits(ctx, group, kafkaconn.Partitions{c.topic: {0}})
			return err
		})
		rig.Until(t, "a busy connection", func() bool { return c.requests("OffsetFetch") > i })
	}
	require.Error(t, readLast(100*time.Millisecond))
	letGo()
	require.NoError(t, readLast(timeout))
	assert.Zero(t, c.requests("FindCoordinator"), "after waiting for a connection")

	c.Faulty.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Group: last, Err: kerr.CoordinatorLoadInProgress, Count: 1})
	require.Error(t, readLast(timeout))
	require.NoError(t, readLast(timeout))
	assert.Zero(t, c.requests("FindCoordinator"), "while it loads")

	c.Faulty.MoveCoordinator(last)
	require.ErrorIs(t, readLast(timeout), sarama.ErrNotCoordinatorForConsumer)
	assert.NoError(t, readLast(timeout))
}

func TestOverloadCostsNoLookup(t *testing.T) {
	t.Parallel()
	const groups, limit = 30, time.Second
	c := newCrowd(t, groups, limit, withoutBatches)
	rig.OnTrackerReply(c.Faulty, func(faulty.Call, *kmsg.OffsetFetchResponse) error {
		time.Sleep(limit / 3)
		return nil
	})
	busy := 0
	for range 2 {
		for _, err := range c.read(t.Context(), groups) {
			if err != nil && strings.Contains(err.Error(), "its connections are busy") {
				busy++
			}
		}
	}
	assert.Positive(t, busy)
	assert.Zero(t, c.requests("FindCoordinator"))
}

// Groups that are never answered cost a connection each time, and must not use up the attempts to open another.
func TestMoreSilentGroupsThanConnectionsAreFoundOutInThreeTimeouts(t *testing.T) {
	t.Parallel()
	const limit, silent = 2 * time.Second, 10
	c := newCrowd(t, silent+1, limit, nil)
	rig.OnTrackerReply(c.Faulty, func(call faulty.Call, _ *kmsg.OffsetFetchResponse) error {
		if slices.ContainsFunc(groupsIn(call), func(group string) bool { return slices.Contains(c.groups[:silent], group) }) {
			<-t.Context().Done()
		}
		return nil
	})
	ctx, cancel := context.WithTimeout(t.Context(), 6*limit)
	defer cancel()
	began, failedAt := time.Now(), make([]time.Duration, len(c.groups))
	var groups sync.WaitGroup
	for i, group := range c.groups {
		groups.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(25 * time.Millisecond) {
				if _, _, err := c.client.Commits(ctx, group, kafkaconn.Partitions{c.topic: {0}}); err != nil && ctx.Err() == nil {
					failedAt[i] = time.Since(began)
				}
			}
		})
	}
	groups.Wait()
	t.Log(failedAt[silent])
	assert.Less(t, failedAt[silent], 3*limit+limit/2, "the last failure of the group that is answered")
}
