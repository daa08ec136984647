package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/testing/support/rig"
)

// transaction writes two records and their marker.
func (r *fixture) transaction(topic string) {
	end := r.End(r.t, topic+r.suffix, 0)
	r.Begin(r.t).Write(topic+r.suffix, 0, 2, nil).End(kgo.TryCommit)
	r.AwaitEnd(r.t, topic+r.suffix, 0, end+3)
}

func TestAFinalMarkerBlamesNobody(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("recheck", 0)
		r.transaction("recheck")
		r.commit("recheck", "aml", 2)
		r.commit("recheck", "detector", 2)
		before := r.baseline()
		assertNoBlame := func() {
			t.Helper()
			text := r.run(0, "status recheck%:aml% --group detector%")
			assert.Contains(t, text, "lag 0, no laggard\ndetector: lag 0, releasable 0, held 0\n\n")
			assert.NotContains(t, text, "deleted")
			assert.NotContains(t, r.run(0, "check recheck%:aml% --fail-on-warning"), "behind")
			assert.Regexp(t, `^Caught up after \S+\.\n`, r.run(0, waitForCopies))
			assert.Regexp(t, `^Caught up after \S+\.\n$`, r.run(0, waitForCopies+before))
		}
		assertNoBlame()
		r.deleteBelow("recheck", 0, 3)
		assertNoBlame()
		assert.Contains(t, r.run(0, waitForCopies), "Not counted: 1 offset that Kafka has deleted")

		// The next transaction comes before the group has committed again.
		r.transaction("recheck")
		assert.Contains(t, r.run(0, "status recheck%:aml%"), "lag 3, laggard aml (behind on 1)\nThe oldest")
		r.run(0, "check recheck%:aml% --fail-on-warning")
		p := start(t, r.args(waitForCopies)...)
		r.awaitText(&p.stderr, "3 to go, laggard recheck:aml (behind)")
		r.commit("recheck", "aml", 5)
		p.exits(0)
	})
}

func TestOneLostRecordIsNotTakenForAMarker(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("recheck", 10)
		r.commit("recheck", "aml", 8)
		before := r.baseline()

		// The records that are left show that the topic has no transactions.
		r.deleteBelow("recheck", 0, 9)
		assert.Contains(t, r.run(0, "check recheck%:aml%"), "deleted_unread: Kafka has deleted 1 offset")
		assert.Contains(t, r.run(0, "status recheck%:aml%"), "Kafka has deleted 1 offset")

		// With none left, a status or a look from before shows it.
		r.commit("recheck", "aml", 9)
		p := start(t, r.args(waitForCopies)...)
		r.awaitText(&p.stderr, "1 to go")
		r.deleteBelow("recheck", 0, 10)
		assert.Contains(t, p.exits(1), "unread: 1 offset")
		assert.Contains(t, r.run(1, waitForCopies+before), "unread: 2 offsets")
	})
}
