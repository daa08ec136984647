package start_test

import (
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/stretchr/testify/assert"

	"github.com/headgate/headgate/testing/support/members"
	"github.com/headgate/headgate/testing/support/rig"
)

func TestAStartThatIsHeldLetsGoOfARevokedPartitionAndDropsNoMessage(t *testing.T) {
	t.Parallel()
	const backlog = 600 // It is more than sarama's channel takes.
	r := members.New(t, 2)
	r.Produce(backlog)
	allow := r.RefuseCommits(sarama.ErrGroupAuthorizationFailed)
	config := r.Config(members.Cooperative, func(c *sarama.Config) { c.Consumer.Group.Rebalance.Timeout = 5 * time.Minute })
	r.Join(nil, r.Prompt(config, 0))
	r.Log.Await(watermill.ErrorLogLevel, "Cannot commit")

	second := newBareGate()
	r.Join(nil, second.attach(r, config))
	rig.Until(t, "the second member has a partition", func() bool { return len(second.OwnHolds.Snapshot()) == 1 })
	assert.Empty(t, r.Journal.Offsets(0))
	assert.Empty(t, r.Journal.Offsets(1))

	allow()
	r.AwaitHandled(0, backlog)
}
