package start_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/middleware/internal/commit"
	"github.com/headgate/headgate/middleware/internal/hook"
	"github.com/headgate/headgate/middleware/internal/judge"
	"github.com/headgate/headgate/middleware/internal/start"
	"github.com/headgate/headgate/testing/support/members"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/commitmeta"
)

// bareGate is what a gate has of this package. It holds no message.
type bareGate struct {
	start.Gate

	claims chan *start.Partition
}

func newBareGate() *bareGate {
	return &bareGate{start.Gate{OwnHolds: &judge.OwnHolds{}, Losses: &start.Losses{}}, make(chan *start.Partition, 10)}
}

func (g *bareGate) attach(r *members.Cluster, config kafka.SubscriberConfig) kafka.SubscriberConfig {
	own := config
	config.Tracer = hook.Around(own, func(h sarama.ConsumerGroupHandler) sarama.ConsumerGroupHandler {
		h = callingHandler{h, func(sess sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) {
			g.claims <- start.PartitionOf(sess, claim)
		}}
		h = start.Handler(h, start.Config{Subscriber: own, Logger: r.Log, Gate: &g.Gate})
		return commit.Handler(h, commit.Config{Subscriber: own, Logger: r.Log})
	})
	return config
}

func TestWrapAndGatesInAnyOrderStartAPartitionOnce(t *testing.T) {
	t.Parallel()
	for _, order := range []string{"wrap gate", "gate wrap", "gate gate", "gate wrap gate"} {
		t.Run(order, func(t *testing.T) {
			t.Parallel()
			r := members.New(t, 1)
			r.Produce(100)
			r.Commit(members.Group, 10)
			r.DeleteBelow(t, members.Topic, 0, 60)
			config := r.Config(members.FromNewest, func(c *sarama.Config) { c.Consumer.Offsets.AutoCommit.Interval = rig.Tick })
			var gates []*bareGate
			for layer := range strings.FieldsSeq(order) {
				if layer == "wrap" {
					config = r.Prompt(config, 0)
					continue
				}
				gate := newBareGate()
				gates = append(gates, gate)
				config = gate.attach(r, config)
			}
			r.Join(nil, config)

			r.AwaitHandled(60, 100)
			awaitCommit(r, 0, 100, "headgate/1 resumed=60")
			assert.Len(t, r.Log.Lines(watermill.ErrorLogLevel, "Messages were deleted"), 1)
			for _, gate := range gates {
				assert.Equal(t, []watermark.Lost{{Topic: members.Topic, ConsumerGroup: members.Group, Offsets: 50}}, gate.Losses.Snapshot())
			}
			assert.Len(t, r.Sent(kmsg.SyncGroup), 2, "it joins again once, to go back to the oldest record")
			assert.LessOrEqual(t, len(r.Connections(kmsg.OffsetCommit)), 2, "each session has one writer")
		})
	}
}

func TestAGatesRangesAreStatedUntilTheCommitHasPassedThem(t *testing.T) {
	t.Parallel()
	for name, wrapped := range map[string]bool{"sarama": false, "prompt": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := members.New(t, 1)
			commitStating(r, 0, "headgate/1 began=0")
			first := newBareGate()
			second := newBareGate()
			config := second.attach(r, first.attach(r, r.Config()))
			if wrapped {
				config = r.Prompt(config, 0)
			}
			skipped := commitmeta.Range{First: 0, End: 5, Reason: commitmeta.Skipped, Dependency: "a"}
			unproven := commitmeta.Range{First: 2, End: 20, Reason: commitmeta.Unproven, Dependency: "b"}

			stop := r.Join(nil, config)
			(<-first.claims).SetMarked(start.Marked{Ranges: []commitmeta.Range{skipped}})
			(<-second.claims).SetMarked(start.Marked{Ranges: []commitmeta.Range{unproven}})
			awaitCommit(r, 0, 0, "headgate/1 began=0 skipped=0-4:a unproven=2-19:b") // No ack and no timer has caused this one.
			stop()

			stop = r.Join(nil, config)
			assert.Equal(t, []commitmeta.Range{skipped, unproven}, (<-first.claims).Marked().Ranges)
			r.Produce(6)
			rig.Until(t, "the sixth is handled", func() bool { return slices.Contains(r.Journal.Offsets(0), 5) })
			stop()
			rig.Eventually(t, func(c *assert.CollectT) {
				sent := sentCommits(r)
				assert.Equal(c, "headgate/1 began=0 unproven=2-19:b", *sent[len(sent)-1].Metadata)
			})
		})
	}
}

func TestAGateCanAskForATopicsOldestRecord(t *testing.T) {
	t.Parallel()
	r := members.New(t, 2)
	r.Produce(5)
	gate := newBareGate()
	gate.FromOldest = members.Topic
	r.Join(nil, gate.attach(r, r.Config(members.FromNewest)))
	r.AwaitHandled(0, 5)
}

func TestAnAttachedGateCountsItsLossOnEitherSideOfWrap(t *testing.T) {
	t.Parallel()
	for name, wrapFirst := range map[string]bool{"wrap first": true, "attach first": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := members.New(t, 1)
			r.Produce(100)
			r.Commit(members.Group, 10)
			r.Commit(members.Dependency, 80)
			r.DeleteBelow(t, members.Topic, 0, 60)
			gate := r.Gate()
			config := r.Config(members.FromNewest)
			if wrapFirst {
				config = r.Prompt(config, 0)
			}
			require.NoError(t, gate.Attach(&config))
			if !wrapFirst {
				config = r.Prompt(config, 0)
			}
			router := rig.Router(rig.AsMiddleware, gate)
			router.AddConsumerHandler("detector", members.Topic, r.Subscriber(nil, config), func(msg *message.Message) error {
				offset, _ := kafka.MessagePartitionOffsetFromCtx(msg.Context())
				r.Journal.Add(0, offset)
				return nil
			})
			rig.Run(t, router)

			r.AwaitHandled(60, 80)
			awaitCommit(r, 0, 80, "headgate/1 resumed=60")
			assert.Equal(t, []watermark.Lost{{Topic: members.Topic, ConsumerGroup: members.Group, Offsets: 50}}, gate.Status().Lost)
		})
	}
}
