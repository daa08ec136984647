//go:build apache

package apache

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// Fault tests prove nothing unless each fault has the effect that it promises.
func TestFaultsTakeEffect(t *testing.T) {
	ctx := t.Context()
	cluster, err := Start(ctx, Config{Brokers: 3, Properties: map[string]string{
		"broker.session.timeout.ms":    "4000",
		"broker.heartbeat.interval.ms": "500",
	}})
	require.NoError(t, err)
	defer func() { require.NoError(t, cluster.Close()) }()
	victim, survivor := cluster.Brokers[0], cluster.Brokers[1]

	awaitFencing := func(t *testing.T) {
		require.Eventually(t, func() bool {
			return survivor.lists(ctx, victim) != nil && survivor.lists(ctx, survivor) == nil
		}, time.Minute, 100*time.Millisecond)
	}

	t.Run("an isolated broker is fenced and does not know it", func(t *testing.T) {
		require.NoError(t, victim.Isolate())
		awaitFencing(t)
		require.Never(t, func() bool { return victim.lists(ctx, victim) != nil }, 2*time.Second, 200*time.Millisecond)
		require.NoError(t, victim.Heal())
		require.NoError(t, cluster.Ready(ctx))
	})

	t.Run("a frozen broker does not answer", func(t *testing.T) {
		require.NoError(t, victim.Freeze())
		awaitFencing(t)
		brief, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		require.Error(t, victim.lists(brief))
		require.NoError(t, victim.Thaw())
		require.NoError(t, cluster.Ready(ctx))
	})

	t.Run("a killed broker and controller start again", func(t *testing.T) {
		require.NoError(t, cluster.KillController())
		require.ErrorContains(t, cluster.Ready(ctx), "controller is not running")
		require.NoError(t, cluster.StartController())
		victim.Kill()
		require.ErrorContains(t, cluster.Ready(ctx), "broker-0 is not running")
		require.NoError(t, victim.Start(ctx))
		require.NoError(t, cluster.Ready(ctx))
	})

	t.Run("the cluster restarts", func(t *testing.T) {
		require.NoError(t, cluster.Stop(ctx))
		require.Error(t, survivor.lists(ctx))
		require.NoError(t, cluster.Restart(ctx))
	})
}
