package main

import (
	"context"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/middleware/promptcommit"
	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
)

// commitStating sets a group's offset on partition 0, with the metadata that a wrapped group would give it.
func (r *fixture) commitStating(topic, group string, offset int64, metadata string) {
	offsets := kadm.Offsets{}
	offsets.Add(kadm.Offset{Topic: topic + r.suffix, At: offset, LeaderEpoch: -1, Metadata: metadata})
	rig.Insist(r.t, func(ctx context.Context) error { return r.Admin.CommitAllOffsets(ctx, group+r.suffix, offsets) })
}

// consumeWrapped runs a group with promptcommit.Wrap on a topic, until the test ends.
func (r *fixture) consumeWrapped(topic, group string, initial int64) {
	config := rig.SubscriberConfig(r.Brokers(), group+r.suffix)
	config.OverwriteSaramaConfig.Consumer.Offsets.Initial = initial
	config, err := promptcommit.Wrap(config, promptcommit.Config{}, nil)
	require.NoError(r.t, err)
	subscriber, err := kafka.NewSubscriber(config, nil)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { assert.NoError(r.t, subscriber.Close()) })
	messages, err := subscriber.Subscribe(context.Background(), topic+r.suffix)
	require.NoError(r.t, err)
	go func() {
		for msg := range messages {
			msg.Ack()
		}
	}()
}

func TestNoCommandIsContentWithAGroupThatBeganAtTheNewest(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("payments", 200)
		waiting := start(t, r.args("wait payments%:graph%")...)
		r.awaitText(&waiting.stderr, "never_committed")
		r.consumeWrapped("payments", "graph", sarama.OffsetNewest)
		r.consumeWrapped("payments", "audit", sarama.OffsetOldest)
		r.AwaitCommit(t, "graph"+r.suffix, "payments"+r.suffix, 0, 200)
		r.ProduceEach(t, "payments"+r.suffix, 40)
		r.AwaitCommit(t, "graph"+r.suffix, "payments"+r.suffix, 0, 240)
		r.AwaitCommit(t, "audit"+r.suffix, "payments"+r.suffix, 0, 240)

		const finding = "began after the topic's start, at offset 200 of partition 0, and never read 200 offsets that Kafka still has"
		assert.Regexp(t, "^Failed: .*\nOn payments, graph "+finding+".\n$", r.short(waiting.exits(1)))
		assert.Contains(t, r.run(1, "wait payments%:graph%"), finding)
		assert.Contains(t, r.run(0, "wait payments%:graph% --fail-on-deleted=false"), finding)
		assert.Contains(t, r.run(0, "status payments%:graph%"), "\ngraph "+finding+".\n")
		assert.Regexp(t, "WARNING +payments +graph +began_late: it "+finding+"\n\n1 of 1 check gave a warning", r.run(0, "check payments%:graph%"))
		r.run(1, "check payments%:graph% --fail-on-warning")

		const stated = `"never_read": \[\s+\{\s+"topic": "payments",\s+"group": "graph",\s+"partition": 0,\s+"cause": "began",\s+"offset": 200,\s+"start": 0\s+\}`
		assert.Regexp(t, stated, r.run(1, "wait payments%:graph% --json"))
		assert.Regexp(t, stated, r.run(0, "status payments%:graph% --json"))

		// A group that began at the oldest has nothing against it, and nor has this one once retention has passed its start.
		r.run(0, "check payments%:audit% --fail-on-warning")
		r.run(0, "wait payments%:audit%")
		assert.NotContains(t, r.run(0, "status payments%:audit%"), "never read")
		r.deleteBelow("payments", 0, 200)
		r.run(0, "check payments%:graph% --fail-on-warning")
		r.run(0, "wait payments%:graph%")
	})
}

func TestEachCommandSaysThatAGroupHasHadABreak(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("recheck", 100)
		r.commit("recheck", "aml", 10)
		before := r.baseline()
		r.deleteBelow("recheck", 0, 60)
		r.commitStating("recheck", "aml", 100, "headgate/1 resumed=60")

		const finding = "has had a break, and may lack records below offset 60 of partition 0"
		assert.Regexp(t, "WARNING.*had_break: it "+finding, r.run(0, "check recheck%:aml%"))
		assert.Contains(t, r.run(0, "status recheck%:aml%"), finding)
		assert.Contains(t, r.run(1, waitForCopies), finding)
		assert.Contains(t, r.run(0, waitForCopies+r.baseline()), finding, "the break was before that status")

		// The statement stays for good, so it fails nothing once retention has moved on, unless --since asks about that time.
		r.deleteBelow("recheck", 0, 70)
		assert.Regexp(t, "ok .*\n.*"+finding, r.run(0, "check recheck%:aml% --fail-on-warning"))
		assert.Contains(t, r.run(0, waitForCopies), finding)
		assert.Regexp(t, "perhaps unread: 50 offsets(?s:.*)"+finding, r.run(1, waitForCopies+before), "it has read all from 60 on")
	})
}

func TestOtherMetadataBlamesNobody(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("recheck", 100)
		r.deleteBelow("recheck", 0, 60)
		for _, metadata := range []string{"headgate/1 continued=60", "headgate/1 began=60", "headgate/2 began=90", "began=90"} {
			r.commitStating("recheck", "aml", 100, metadata)
			assert.Regexp(t, `^Caught up after \S+\.\n$`, r.run(0, waitForCopies), metadata)
			r.run(0, "check recheck%:aml% --fail-on-warning")
		}
	})
}

func TestWaitSaysWhenALateFirstCommitProvesNothing(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("payments", 200)
		atEnd := start(t, r.args("wait payments%:graph%")...)
		inBacklog := start(t, r.args("wait payments%:audit%")...)
		time.Sleep(15 * time.Second)
		r.commit("payments", "graph", 200)
		r.commit("payments", "audit", 50)
		time.Sleep(3 * time.Second)
		r.commit("payments", "audit", 200)
		assert.Regexp(t, `^Caught up after \S+, but .*\nUnproven: 200 offsets of payments. The first commit of graph`, r.short(atEnd.exits(0)))
		assert.Regexp(t, `^Caught up after \S+\.\n$`, inBacklog.exits(0))
	})
}

func TestCommitsThatCannotBeReadAgainLeaveNoCommandContent(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r, brokers := newFaultyFixture(t)
		r.topic("payments", 1)
		r.commit("payments", "graph", 1)
		faulty.OnReply(brokers, func(call faulty.Call, _ *kmsg.OffsetFetchResponse) error {
			if call.ClientID == "command" { // The tracker's requests have another ID.
				return rig.ErrReset
			}
			return nil
		})
		assert.Regexp(t, "WARNING.*metadata_unknown", r.run(0, "check payments%:graph%"))
		assert.Contains(t, r.run(0, "status payments%:graph%"), "What the commits state is unknown: ")
		start(t, r.args("wait payments%:graph%")...).fails()
	})
}
