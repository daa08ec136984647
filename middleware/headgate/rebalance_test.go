package headgate_test

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/testing/support/gated"
	"github.com/headgate/headgate/testing/support/rig"
)

const (
	teamPartitions = 4
	teamBacklog    = 1500 // On each partition: far more than sarama and the subscriber buffer in their channels.
)

// team is a consumer group whose members share a journal. Each has a gate of
// its own, whose holds show which partitions it has.
type team struct {
	*fixture

	form    rig.Form
	config  func() kafka.SubscriberConfig
	Journal *gated.Journal
	ceiling atomic.Int64 // No lower than the dependency's commit, at any time.
	early   atomic.Int64
}

func newTeam(t *testing.T, form rig.Form, tune func(*sarama.Config)) *team {
	m := &team{fixture: newFixture(t, make([]int, teamPartitions)...), form: form, Journal: &gated.Journal{}}
	m.config = func() kafka.SubscriberConfig {
		config := m.subscriberConfig(m.detector)
		tune(config.OverwriteSaramaConfig)
		return config
	}
	t.Cleanup(func() { assert.Zero(t, m.early.Load(), "messages went early") })
	return m
}

// inEitherProtocol runs a test with eager and with cooperative rebalancing.
func inEitherProtocol(t *testing.T, form rig.Form, test func(*testing.T, *team)) {
	t.Parallel()
	runProtocols(t, form, test)
}

func inEitherFormAndProtocol(t *testing.T, test func(*testing.T, *team)) {
	rig.InForms(t, func(t *testing.T, form rig.Form) { runProtocols(t, form, test) })
}

func runProtocols(t *testing.T, form rig.Form, test func(*testing.T, *team)) {
	for name, tune := range map[string]func(*sarama.Config){
		"eager": func(*sarama.Config) {},
		"cooperative": func(c *sarama.Config) {
			c.Version = sarama.V2_8_0_0
			c.Consumer.Group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{sarama.NewBalanceStrategyCooperativeSticky()}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newTeam(t, form, tune))
		})
	}
}

func (m *team) produce(n int) {
	for p := range int32(teamPartitions) {
		m.Produce(m.t, m.topic, p, n)
	}
}

func (m *team) release(offset int64) {
	m.ceiling.Store(offset)
	m.commit(m.graph, slices.Repeat([]int64{offset}, teamPartitions)...)
}

// join starts a member. Its handler does the work, if there is any.
func (m *team) join(work ...func(offset int64)) *gatedService {
	return m.start(gatedService{form: m.form, Journal: m.Journal, config: m.config(), handler: func(msg *message.Message) error {
		offset, _ := kafka.MessagePartitionOffsetFromCtx(msg.Context())
		if offset >= m.ceiling.Load() {
			m.early.Add(1)
		}
		for _, w := range work {
			w(offset)
		}
		return nil
	}})
}

// untilShared waits for each partition to be held by exactly one of the
// members, and for each member to hold some. It returns the offsets held.
func (m *team) untilShared(members ...*gatedService) map[int32]int64 {
	m.t.Helper()
	all := map[int32]int64{}
	rig.Until(m.t, "the members share the held partitions", func() bool {
		clear(all)
		count := 0
		for _, member := range members {
			held := heldOffsets(member.gate)
			if len(held) == 0 {
				return false
			}
			count += len(held)
			maps.Copy(all, held)
		}
		return count == teamPartitions && len(all) == teamPartitions
	})
	return all
}

func (m *team) untilSharedAt(offset int64, members ...*gatedService) {
	m.t.Helper()
	rig.Until(m.t, "every partition is held at the watermark", func() bool {
		require.Zero(m.t, m.early.Load(), "messages went early")
		return !slices.ContainsFunc(slices.Collect(maps.Values(m.untilShared(members...))), func(held int64) bool { return held != offset })
	})
}

// finish lets all go, and waits until the group has committed it.
func (m *team) finish(end int64) {
	m.t.Helper()
	m.release(end)
	for p := range int32(teamPartitions) {
		m.AwaitCommit(m.t, m.detector, m.topic, p, end)
	}
}

func (m *team) eachHandledOnce(end int64) {
	m.t.Helper()
	for p := range int32(teamPartitions) {
		require.Equal(m.t, rig.Offsets(0, end), m.Journal.Offsets(p), "partition %d", p)
	}
}

// The dependency stands still through each rebalance. One that waited for a held
// message would last until Kafka evicted the member, long after the test gave up.
func TestSubscriberRebalancesWhileHeld(t *testing.T) {
	inEitherProtocol(t, rig.AsSubscriber, joinAndLeaveWhileHeld)
}

func TestMiddlewareRebalancesWhileHeld(t *testing.T) {
	inEitherProtocol(t, rig.AsMiddleware, joinAndLeaveWhileHeld)
}

func TestBothFormsRebalanceLikeTheSubscriber(t *testing.T) {
	inEitherProtocol(t, rig.AsBoth, joinAndLeaveWhileHeld)
}

func joinAndLeaveWhileHeld(_ *testing.T, m *team) {
	m.produce(teamBacklog)
	m.release(100)
	first := m.join()
	m.untilSharedAt(100, first)

	second := m.join()
	m.untilSharedAt(100, first, second)
	m.release(200)
	m.untilSharedAt(200, first, second)

	first.stop()
	m.untilSharedAt(200, second)
	m.eachHandledOnce(200)
	m.finish(teamBacklog)
	m.eachHandledOnce(teamBacklog)
}

func TestARebalanceWhileAResendIsHeld(t *testing.T) {
	inEitherFormAndProtocol(t, func(t *testing.T, m *team) {
		m.produce(teamBacklog)
		m.release(1)
		nack := make(chan struct{})
		first := m.start(gatedService{form: m.form, config: m.config(), handler: func(msg *message.Message) error {
			select {
			case <-nack:
			case <-msg.Context().Done():
			}
			return assert.AnError
		}})
		first.finishes(1, 1, 1, 1)
		m.release(0)
		close(nack)
		m.untilSharedAt(0, first)

		second := m.join()
		m.untilSharedAt(0, first, second)
		first.stop()
		m.finish(teamBacklog)
		m.eachHandledOnce(teamBacklog)
	})
}

func TestWhatIsInTheHandlerAtARebalanceIsNotRepeated(t *testing.T) {
	inEitherFormAndProtocol(t, func(t *testing.T, m *team) {
		m.produce(20)
		m.release(10)
		var inHandler atomic.Int64
		done := make(chan struct{})
		letGo := sync.OnceFunc(func() { close(done) })
		defer letGo()
		first := m.join(func(offset int64) {
			if offset == 5 {
				inHandler.Add(1)
				<-done
			}
		})
		rig.Until(t, "each partition has a message in the handler", func() bool { return inHandler.Load() == teamPartitions })

		second := m.join()
		m.AwaitMembers(t, m.detector, 2)
		time.Sleep(time.Second) // Several heartbeats, by which the first member hears of it.
		letGo()
		m.untilSharedAt(10, first, second)
		m.eachHandledOnce(10)
	})
}

func TestRebalancesWhileTheWatermarkMoves(t *testing.T) {
	inEitherFormAndProtocol(t, func(t *testing.T, m *team) {
		m.produce(teamBacklog)
		m.release(0)
		members := []*gatedService{m.join()}
		m.untilSharedAt(0, members...)
		for offset := int64(10); offset < teamBacklog; offset += 10 {
			if offset%400 == 0 {
				members = append(members, m.join())
			}
			m.release(offset)
			time.Sleep(10 * time.Millisecond)
		}
		m.finish(teamBacklog)
		m.eachHandledOnce(teamBacklog)
	})
}

type countingInterceptor struct{ atomic.Int64 }

func (c *countingInterceptor) OnConsume(*sarama.ConsumerMessage) { c.Add(1) }

// It isn't parallel, since it moves 256 MB. With -race, a bubble beside it would leave it a part of one thread.
func TestSubscriberStopsFetchingADeepBacklogAndStillRebalances(t *testing.T) {
	runProtocols(t, rig.AsSubscriber, func(t *testing.T, m *team) {
		// A subscription's partitions share 32 MB: about 250 of these records each.
		const records, size = 1000, 32 << 10
		value := make([]byte, size)
		for p := range int32(teamPartitions) {
			backlog := make([]*kgo.Record, records)
			for i := range backlog {
				backlog[i] = &kgo.Record{Partition: p, Value: value}
			}
			m.write(backlog...)
		}
		fetched, config := &countingInterceptor{}, m.config()
		config.OverwriteSaramaConfig.Consumer.Interceptors = []sarama.ConsumerInterceptor{fetched}
		m.release(0)
		first := m.start(gatedService{form: m.form, Journal: m.Journal, config: config})
		m.untilSharedAt(0, first)
		rig.Until(t, "fetching stops", func() bool {
			before := fetched.Load()
			time.Sleep(500 * time.Millisecond)
			return fetched.Load() == before
		})
		assert.Less(t, fetched.Load(), int64(teamPartitions*records*3/4))

		m.untilSharedAt(0, first, m.join())
		m.finish(records)
		m.eachHandledOnce(records)
	})
}

// Watermill's default starts at the newest offset, and a group that has only held has acked nothing.
func TestNewGroupOnWatermillsDefaultsLosesNothingInARebalance(t *testing.T) {
	t.Parallel()
	m := newTeam(t, rig.AsSubscriber, nil)
	m.config = func() kafka.SubscriberConfig {
		return kafka.SubscriberConfig{Brokers: m.Brokers(), ConsumerGroup: m.detector, Unmarshaler: kafka.DefaultMarshaler{}}
	}
	m.produce(7)
	end := int64(7)
	first := m.join()
	rig.Until(t, "each partition holds a message", func() bool {
		m.produce(1)
		end++
		time.Sleep(100 * time.Millisecond)
		return len(heldOffsets(first.gate)) == teamPartitions
	})
	start := m.untilShared(first)
	m.produce(teamBacklog)
	end += teamBacklog

	second := m.join()
	assert.Equal(t, start, m.untilShared(first, second))
	first.stop()
	assert.Equal(t, start, m.untilShared(second))

	m.finish(end)
	for p, offset := range start {
		assert.GreaterOrEqual(t, offset, int64(7), "it starts at the newest offset, as with no gate")
		require.Equal(t, rig.Offsets(offset, end), m.Journal.Offsets(p))
	}
}
