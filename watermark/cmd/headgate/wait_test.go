package main

import (
	"encoding/json"
	"os"
	"os/signal"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
)

func (r *fixture) awaitText(text *liveText, want string) {
	r.t.Helper()
	rig.Eventually(r.t, func(c *assert.CollectT) { assert.Contains(c, r.short(text.String()), want) })
}

func TestWaitEndsAtWhatWasThereAtItsStart(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("payments", 10, 10, 0)
		r.commit("payments", "graph", 4, 10)
		p := start(t, r.args("wait payments%:graph%")...)
		r.awaitText(&p.stderr, "6 to go, laggard payments:graph (behind)\n")

		r.Produce(t, "payments"+r.suffix, 0, 100)
		r.commit("payments", "graph", 9)
		r.awaitText(&p.stderr, "\n1 to go, laggard payments:graph (behind)\n")
		assert.Empty(t, p.stdout.String())

		r.commit("payments", "graph", 10)
		assert.Regexp(t, `^Caught up after \S+s\.\n$`, p.exits(0))
		assert.NotContains(t, p.stderr.String(), "\r")
	})
}

func TestWaitNamesTheBlockerAtTheTimeout(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("payments", 10)
		r.topic("edges", 5, 5)
		r.commit("payments", "extractor", 10)
		r.commit("edges", "graph", 5, 3)
		const chain = "wait payments%:extractor% then edges%:graph% --json --timeout "
		misspelt := start(t, r.args("wait payments%:grpah% --timeout 3s")...)

		var report map[string]json.RawMessage
		require.NoError(t, json.Unmarshal([]byte(r.run(1, chain+"3s")), &report))
		assert.Equal(t, "false", string(report["caught_up"]))
		assert.Contains(t, string(report["error"]), `group \"graph\" on topic \"edges\" partition 1 (behind, needs 5, committed 3)`)
		assert.Regexp(t, `^Timed out: catching up .*group "grpah" on topic "payments" partition 0 \(never_committed.*\)\n$`, r.short(misspelt.exits(1)))

		r.commit("edges", "graph", 5, 5)
		assert.Regexp(t, `^\{\s+"cluster_id": ".+",\s+"caught_up": true,\s+"waited_ns": \d+\s+\}\n$`, r.run(0, chain+"1m"))
	})
}

func TestAnOutageOnlyDelaysAWait(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r, brokers := newFaultyFixture(t)
		r.topic("payments", 1)
		p := start(t, r.args("wait payments%:graph% --timeout 1m")...)
		r.awaitText(&p.stderr, "never_committed")
		brokers.Close()
		assert.Regexp(t, `^Timed out: .*\(unreachable`, p.exits(1))
	})
}

func TestWaitDrawsABarOnATerminal(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	r.topic("payments", 100)
	r.commit("payments", "graph", 0)
	screen, terminal, err := pty.Open()
	require.NoError(t, err)
	p := newProcess(t, r.args("wait payments%:graph%")...)
	p.Stderr = terminal
	require.NoError(t, p.Start())
	require.NoError(t, terminal.Close())
	var drawn liveText
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = screen.WriteTo(&drawn) // It ends with an error, when the process does.
	}()

	r.awaitText(&drawn, "100 to go")
	r.commit("payments", "graph", 50)
	r.awaitText(&drawn, " 49% |███████        |")
	r.commit("payments", "graph", 100)
	p.exits(0)
	<-copied
	require.NoError(t, screen.Close())
	assert.NotContains(t, drawn.String(), "\n")
	for frame := range strings.SplitSeq(drawn.String(), "\r") {
		assert.Less(t, len([]rune(frame)), 80, frame)
	}
	assert.Regexp(t, `\r +\r$`, drawn.String(), "the bar is wiped")
}

func TestCtrlCEndsItAtOnce(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	r.topic("payments", 1)
	// A child inherits an ignored signal, as in a background job, but not a caught one.
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, os.Interrupt)
	defer signal.Stop(caught)
	waiting := startWith(t, nil, r.args("wait payments%:graph%")...)
	r.awaitText(&waiting.stderr, "never_committed")

	listener := silentAddress(t)
	connecting := startWith(t, nil, "check", "payments:graph", "-b", listener.Addr().String())
	conn, err := listener.Accept()
	require.NoError(t, err)
	defer func() { _ = conn.Close() }()

	for _, p := range []*process{connecting, waiting} {
		require.NoError(t, p.Process.Signal(os.Interrupt))
		assert.EqualError(t, p.Wait(), "signal: interrupt")
	}
}

// With acks=1, a record that was acknowledged may lie above the high watermark.
func TestWaitWaitsForRecordsAboveTheHighWatermark(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r, brokers := newFaultyFixture(t)
		r.topic("recheck", 8)
		r.commit("recheck", "aml", 5)
		replicate := faulty.OnReply(brokers, func(call faulty.Call, reply *kmsg.ListOffsetsResponse) error {
			if byConsumer := call.Request.(*kmsg.ListOffsetsRequest).ReplicaID == -1; byConsumer {
				partition := &reply.Topics[0].Partitions[0]
				partition.Offset = min(partition.Offset, 5)
			}
			return nil
		})
		before := r.baseline()
		assert.Contains(t, r.run(1, waitForCopies+" --timeout 3s"), "needs 8, committed 5")
		assert.Contains(t, r.run(1, waitForCopies+" --timeout 3s"+before), "needs 8, committed 5")

		replicate()
		r.deleteBelow("recheck", 0, 8)
		r.commit("recheck", "aml", 8)
		assert.Contains(t, r.run(1, waitForCopies+before), "perhaps unread: 3 offsets")
	})
}
