package main

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/rig"
)

const waitForCopies = "wait recheck%:aml% --timeout 1m"

// baseline saves a status, and returns the flag that gives it to a wait.
func (r *fixture) baseline() string {
	return " --since " + writeFile(r.t, start(r.t, r.args("status recheck%:aml% --json")...).exits(0))
}

func TestWaitCountsWhatWasDeletedUnread(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("recheck", 100, 20)
		r.commit("recheck", "aml", 0, 20)
		r.deleteBelow("recheck", 0, 100)
		r.deleteBelow("recheck", 1, 15)
		const count = "\nDeleted unread: 100 offsets of recheck, which aml had not passed.\n$"
		assert.Regexp(t, `^Caught up after \S+, but only with what Kafka still has.`+count, r.run(0, waitForCopies+" --fail-on-deleted=false"))
		assert.Regexp(t, `^Failed: .*`+count, r.run(1, waitForCopies))
		assert.Regexp(t, `^Failed: .*`+count, r.run(1, waitForCopies+" --fail-on-deleted"))
		var report struct{ Deleted json.RawMessage }
		require.NoError(t, json.Unmarshal([]byte(r.run(1, waitForCopies+" --fail-on-deleted --json")), &report))
		assert.JSONEq(t, `[{"topic": "recheck", "group": "aml", "unread": 100, "unseen": 0}]`, string(report.Deleted))

		r.commit("recheck", "aml", 100)
		assert.Regexp(t, `^Caught up after \S+\.\n$`, r.run(0, waitForCopies+" --fail-on-deleted"), "retention behind the commits is no loss")
	})
}

func TestWhatWasDeletedBeforeANewGroupCameIsNotItsLoss(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("recheck", 100)
		r.deleteBelow("recheck", 0, 60)
		plain := start(t, r.args(waitForCopies)...)
		sinceNow := start(t, r.args(waitForCopies+r.baseline())...)
		sinceEver := start(t, r.args(waitForCopies+" --since beginning")...)
		for _, p := range []*process{plain, sinceNow, sinceEver} {
			r.awaitText(&p.stderr, "40 to go")
		}
		r.commit("recheck", "aml", 100)
		assert.Regexp(t, `^Caught up after \S+\.\n$`, plain.exits(0))
		sinceNow.exits(0)
		assert.Contains(t, sinceEver.exits(1), "Deleted unread: 60 offsets")

		// What goes while the wait is on was there to be read.
		late := start(t, r.args("wait recheck%:late%")...)
		r.awaitText(&late.stderr, "40 to go")
		r.deleteBelow("recheck", 0, 70)
		r.commit("recheck", "late", 100)
		assert.Contains(t, late.exits(1), "unread: 10 offsets")
	})
}

func TestWaitSeesAGroupSkipWhileItWaits(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r, brokers := newFaultyFixture(t)
		r.topic("recheck", 100)
		r.commit("recheck", "aml", 10)
		p := start(t, r.args(waitForCopies)...)
		r.awaitText(&p.stderr, "90 to go")
		looks := func() (n int) {
			for _, call := range brokers.Calls("command") {
				if call.Request.Key() == kmsg.ListOffsets.Int16() {
					n++
				}
			}
			return n
		}
		rig.Until(t, "a look has ended", func() bool { return looks() > 1 })
		r.deleteBelow("recheck", 0, 60)
		r.commit("recheck", "aml", 100)
		assert.Regexp(t, `unread: 50 offsets of recheck`, r.short(p.exits(1)))
	})
}

// This is the proof that every copy was checked again. Each outage here makes 100 copies.
func TestWithABaselineWaitPassesOnlyIfNothingWasSkipped(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		const proof = waitForCopies + " --fail-on-deleted"
		r.topic("recheck", 100)
		r.commit("recheck", "aml", 100)
		r.run(0, proof+" --since beginning")

		// The first outage's copies have long gone, and the second's are all read.
		r.deleteBelow("recheck", 0, 100)
		before := r.baseline()
		r.ProduceEach(t, "recheck"+r.suffix, 100)
		r.commit("recheck", "aml", 200)
		assert.Regexp(t, `^Caught up after \S+\.\n$`, r.run(0, proof+before))
		assert.Contains(t, r.run(1, proof+" --since beginning"), "perhaps unread: 100 offsets")

		// Retention takes some of the third's. The reader restarts, and commits past them before anyone looks.
		before = r.baseline()
		r.ProduceEach(t, "recheck"+r.suffix, 100)
		r.deleteBelow("recheck", 0, 230)
		r.commit("recheck", "aml", 300)
		assert.Contains(t, r.run(1, proof+before), "\nDeleted, perhaps unread: 30 offsets of recheck. Nothing shows whether aml read or skipped them.\n")
		r.run(0, proof)

		// The topic is made anew, with the fourth's in it.
		before = r.baseline()
		r.DeleteTopic(t, "recheck"+r.suffix)
		rig.Insist(t, func(ctx context.Context) error {
			_, err := r.Admin.CreateTopic(ctx, 1, -1, nil, "recheck"+r.suffix)
			return err
		})
		assert.Contains(t, r.run(1, proof+before), "Topic recheck was deleted and created again")
	})
}

func TestABaselineCoversOnlyWhatItHas(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("recheck", 10)
		r.commit("recheck", "aml", 10)
		r.commit("recheck", "other", 10)
		r.deleteBelow("recheck", 0, 10)
		assert.Contains(t, r.run(1, "wait recheck%:other% --fail-on-deleted"+r.baseline()), "perhaps unread: 10 offsets")

		for content, cause := range map[string]string{
			"":                "it is not what `headgate status --json` prints",
			`{"waivers": []}`: "it is not what `headgate status --json` prints",
			`{"cluster_id": "staging", "topics": [{"topic": "recheck"}]}`: `--since is a status of cluster "staging"`,
		} {
			assert.Contains(t, start(t, r.args(waitForCopies+" --since "+writeFile(t, content))...).fails(), cause)
		}
		assert.Contains(t, start(t, r.args(waitForCopies+" --since=")...).fails(), "no such file")
	})
}

func TestAWaitThatCannotTellProvesNothing(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r, brokers := newFaultyFixture(t)
		r.topic("recheck", 10)
		r.commit("recheck", "aml", 10)
		failOldest(brokers)
		assert.Contains(t, r.run(0, waitForCopies+" --fail-on-deleted=false"), "Whether offsets were deleted unread is unknown: ")
		assert.Contains(t, start(t, r.args(waitForCopies)...).fails(), "cannot tell whether offsets were deleted unread")
	})
}
