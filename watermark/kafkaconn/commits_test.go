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
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/testdata/faulty"
	"github.com/headgate/headgate/testing/testdata/rig"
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
	c := newCrowd(t, 30, timeout, func(cluster *faulty.Cluster) {
		rig.OnTrackerReply(cluster, func(_ faulty.Call, reply *kmsg.ApiVersionsResponse) error {
			i := slices.IndexFunc(reply.ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) bool { return k.ApiKey == kmsg.OffsetFetch.Int16() })
			reply.ApiKeys[i].MaxVersion = 7
			return nil
		})
	})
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
