package kafkaconn_test

import (
	"context"
	"fmt"
	"slices"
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

const roundTrip = 50 * time.Millisecond

// crowd is groups with one coordinator, which answers a reading after a roundTrip. Group i has committed offset i.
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
		if _, err := c.client.Metadata(ctx, c.topic); err != nil {
			return err
		}
		_, err := c.client.Groups(ctx)
		return err
	})
	rig.OnTrackerReply(k.Faulty, func(faulty.Call, *kmsg.OffsetFetchResponse) error {
		time.Sleep(roundTrip)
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
			errs[i] = err
			if err == nil {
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

// silence leaves every request that names one of the groups unanswered.
func (c *crowd) silence(groups ...string) {
	rig.OnTrackerReply(c.Faulty, func(call faulty.Call, _ *kmsg.OffsetFetchResponse) error {
		if slices.ContainsFunc(groupsIn(call), func(group string) bool { return slices.Contains(groups, group) }) {
			<-c.t.Context().Done()
		}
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

// search reads all the groups with one call, checks the commits that it gets, and returns each group's error.
func (c *crowd) search() (errs []error) {
	found := c.client.SearchCommits(c.t.Context(), c.groups, kafkaconn.Partitions{c.topic: {0}})
	for i, group := range c.groups {
		errs = append(errs, found[group].Err)
		if found[group].Err == nil {
			assert.Equal(c.t, []kafkaconn.Offset{{Offset: int64(i)}}, found[group].Offsets[c.topic])
		}
	}
	return errs
}

func TestASearchAsksForManyGroupsInOneRequest(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		const denied, leftOut = 100, 150
		c := newCrowd(t, 300, timeout, nil)
		c.Faulty.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Group: c.groups[denied], Err: kerr.GroupAuthorizationFailed, Count: -1})
		rig.OnTrackerReply(c.Faulty, func(_ faulty.Call, reply *kmsg.OffsetFetchResponse) error {
			reply.Groups = slices.DeleteFunc(reply.Groups, func(g kmsg.OffsetFetchResponseGroup) bool { return g.Group == c.groups[leftOut] })
			return nil
		})
		began := time.Now()
		for i, err := range c.search() {
			switch i {
			case denied:
				assert.ErrorIs(t, err, kafkaconn.ErrDenied)
			case leftOut:
				assert.ErrorContains(t, err, c.groups[leftOut], "a group that is left out doesn't pass for one with no commits")
			default:
				assert.NoError(t, err)
			}
		}
		assert.Equal(t, 2, c.requests("OffsetFetch"))
		assert.Equal(t, roundTrip, time.Since(began))
	})
}

func TestASearchAsksABrokerWithNoVersion8ForSixGroupsAtATime(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		c := newCrowd(t, 30, timeout, withoutBatches)
		began := time.Now()
		assert.Equal(t, make([]error, 30), c.search())
		assert.Equal(t, 30, c.requests("OffsetFetch"))
		assert.Equal(t, 30/6*roundTrip, time.Since(began))
	})
}

func TestASearchOutlastsAGroupThatCostsItsConnection(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		const bad = 10
		c := newCrowd(t, 30, timeout, nil)
		rig.OnTrackerReply(c.Faulty, func(call faulty.Call, _ *kmsg.OffsetFetchResponse) error {
			if slices.Contains(groupsIn(call), c.groups[bad]) {
				return rig.ErrReset
			}
			return nil
		})
		for i, err := range c.search() {
			assert.Equal(t, i == bad, err != nil, "group %d: %v", i, err)
		}
	})
}

func TestASearchOutlastsAGroupThatIsNeverAnswered(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		const stuck = 10
		c := newCrowd(t, 60, 2*time.Second, nil)
		c.silence(c.groups[stuck])
		for i, err := range c.search() {
			assert.Equal(t, i == stuck, err != nil, "group %d: %v", i, err)
		}
	})
}

func TestGroupsThatAreNeverAnsweredHoldUpNoOther(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		const limit, silent = 2 * time.Second, 20
		c := newCrowd(t, silent+10, limit, nil)
		c.silence(c.groups[:silent]...)
		began := time.Now()
		var groups sync.WaitGroup
		for i, group := range c.groups {
			groups.Go(func() {
				for time.Since(began) < 4*limit {
					asked := time.Now()
					_, _, err := c.client.Commits(t.Context(), group, kafkaconn.Partitions{c.topic: {0}})
					if i < silent {
						assert.ErrorContains(t, err, "no answer within 2s")
					} else {
						assert.NoError(t, err)
						assert.Equal(t, roundTrip, time.Since(asked))
					}
				}
			})
		}
		groups.Wait()
	})
}

func TestOnlyAFailureOfTheCoordinatorCostsALookup(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		c := newCrowd(t, 1, timeout, nil)
		group := c.groups[0]
		readWithin := func(limit time.Duration) error {
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			return c.read(ctx, 1)[0]
		}

		require.Error(t, readWithin(roundTrip/2))
		require.NoError(t, readWithin(timeout))
		assert.Zero(t, c.requests("FindCoordinator"), "after the caller gave up")

		c.Faulty.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Group: group, Err: kerr.CoordinatorLoadInProgress, Count: 1})
		require.Error(t, readWithin(timeout))
		require.NoError(t, readWithin(timeout))
		assert.Zero(t, c.requests("FindCoordinator"), "while it loads")

		c.Faulty.MoveCoordinator(group)
		require.ErrorIs(t, readWithin(timeout), sarama.ErrNotCoordinatorForConsumer)
		assert.NoError(t, readWithin(timeout))
	})
}

func TestAQuotaCostsNoLookup(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		const groups = 10
		c := newCrowd(t, groups, time.Second, nil)
		mend := rig.OnTrackerReply(c.Faulty, func(_ faulty.Call, reply *kmsg.OffsetFetchResponse) error {
			reply.ThrottleMillis = 3_600_000
			return nil
		})
		require.NoError(t, c.read(t.Context(), 1)[0])
		mend()
		for _, err := range c.read(t.Context(), groups) {
			assert.ErrorIs(t, err, kafkaconn.ErrThrottled)
		}
		assert.Equal(t, 1, c.requests("OffsetFetch"), "no other connection gets around the quota")

		time.Sleep(30 * time.Second)
		assert.Equal(t, make([]error, groups), c.read(t.Context(), groups))
		assert.Zero(t, c.requests("FindCoordinator"))
	})
}
