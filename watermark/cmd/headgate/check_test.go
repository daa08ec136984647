package main

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
)

func TestCheckPassesEveryKindOfDependency(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("payments", 5, 5, 0, 3)
		r.topic("edges", 2)
		r.topic("enriched", 1, 1)
		r.topic("refunds", 0)
		r.deleteBelow("payments", 3, 3)
		r.commit("payments", "extractor", 5, 1)
		r.commit("edges", "graph", 0)

		assertText(t, `
			RESULT  TOPIC     GROUP      FINDING
			ok      payments  extractor  commits on 2 of 4 partitions, and the rest are empty
			                             behind by 4 offsets, and the oldest record that it hasn't passed is T old
			ok      edges     graph      commits on 1 of 1 partition
			                             behind by 2 offsets, and the oldest record that it hasn't passed is T old
			ok      refunds   graph      no commit yet, but the topic is empty and the group exists
			ok      enriched  -          the topic has 2 partitions

			4 checks passed, of names, rights, commits and retention. No check shows that a group is running.`,
			ageless(r.run(0, "check payments%:extractor% then edges%:graph%, enriched% from payments%:extractor%, refunds%:graph%")))
	})
}

func TestCheckNamesEachMistake(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("payments", 5, 5)
		r.topic("refunds", 0)
		r.commit("payments", "graph", 5, 5)
		r.commit("payments", "aggregates", 5)
		r.commit("payments", "audit", 5, 9)

		text := r.run(1, "check payments%:graph%, payments%:grpah%, payments%:aggregates%, payments%:audit%, refunds%:nobody%, paymnets% from payments%:graph%")
		before, missing, _ := strings.Cut(text, "topic_missing")
		assertText(t, `
			RESULT  TOPIC     GROUP       FINDING
			ok      payments  graph       commits on 2 of 2 partitions
			FAILED  payments  grpah       never_committed: check the name, and that the group runs
			                              groups that commit on this topic: graph, aggregates, audit
			FAILED  payments  aggregates  never_committed on 1 of 2 partitions (1)
			FAILED  payments  audit       beyond_end on 1 of 2 partitions (1): the partition ended at 5
			FAILED  refunds   nobody      never_committed: the topic is empty, and Kafka lists no such group
			                              no group that this login may see commits on this topic
			FAILED  paymnets  -`, before)
		assert.Contains(t, missing, `topic "paymnets"`)
		assert.Contains(t, missing, "5 of 6 checks failed.")
	})
}

func TestCheckAsJSON(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("payments", 5, 0)
		r.commit("payments", "graph", 5)
		assertJSON(t, `{"ok": false, "checks": [
			{"topic": "payments", "group": "graph", "ok": true, "partitions": 2, "empty_partitions": [1]},
			{"topic": "payments", "group": "grpah", "ok": false, "partitions": 2, "empty_partitions": [1],
				"problems": [{"state": "never_committed", "partitions": [0]}], "other_groups": ["graph"], "likely_groups": ["graph"]}]}`,
			r.run(1, "check payments%:graph%, payments%:grpah% --json"))
	})
}

func TestCheckSaysWhenItMayNotListGroups(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r, brokers := newFaultyFixture(t)
		r.topic("payments", 5)
		brokers.ControlKey(int16(kmsg.ListGroups), func(request kmsg.Request) (kmsg.Response, error, bool) {
			brokers.KeepControl()
			response := request.ResponseKind().(*kmsg.ListGroupsResponse)
			response.ErrorCode = kerr.ClusterAuthorizationFailed.Code
			return response, nil, true
		})
		assert.Regexp(t, `never_committed.*\n +not every group could be listed: .*not authorized`, r.run(1, "check payments%:grpah%"))
	})
}

func TestCheckShortensLongLists(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("payments", 1)
		line := "check payments%:grpah%"
		for i := range 20 {
			r.commit("payments", fmt.Sprint("group", i), 1)
			line += fmt.Sprint(", payments%:group", i, "%")
		}
		short := r.run(1, line)
		all := r.run(1, line+" --all")
		assert.Regexp(t, `^RESULT.*\nFAILED.*\n.* and 12 more \(see --all\)\n\n1 of 21 checks failed. Use --all to see each.\n$`, short)
		assert.Equal(t, 20, strings.Count(all, "\nok "), all)
		assert.Regexp(t, `on this topic: (group\d+, ){19}group\d+\n`, all)
	})
}

func TestANameWithControlCharactersStaysText(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("payments", 1)
		r.commit("payments", "a\x1b[2J\r\n\t\u009b\u202eb", 1)
		r.commit("payments", "c\u202ed", 0)
		for line, want := range map[string]struct {
			code int
			name string
		}{
			"check payments%:grpah%":                  {1, `"a\x1b[2J\r\n\t\u009b\u202eb"`},
			"check payments%:grpah% --json":           {1, `"a\u001b[2J\r\n\t\u009b\u202eb"`},
			`status payments%:"c\u202ed%"`:            {0, `"c\u202ed"`},
			`status payments%:"c\u202ed%" --json`:     {0, `"c\u202ed"`},
			`wait payments%:"c\u202ed%" --timeout 2s`: {1, `"c\u202ed"`},
			`status payments%:"a\x1b[2J"`:             {2, `"a\x1b[2J"`},
			"status payments%:graph --\x1b[2J":        {2, `--\x1b[2J`},
		} {
			p := start(t, r.args(line)...)
			text := r.short(p.exits(want.code) + p.stderr.String())
			assert.Contains(t, text, want.name, line)
			assert.Regexp(t, `^[ -~\n]+$`, text, line)
		}
	})
}

// In each case the command asks Kafka something that the tracker doesn't.
func TestASilentBootstrapServerChangesNoResult(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("payments", 5, 5)
		r.topic("edges", 2)
		r.topic("refunds", 0)
		r.deleteBelow("payments", 0, 5)
		r.commit("payments", "extractor", -1, 5)
		r.commit("edges", "graph", 2)
		const line = "check payments%:extractor% then edges%:graph%, refunds%:graph%"
		want := r.run(0, line)
		silent := addressList(silentAddress(t).Addr().String())
		var runs []*process
		for range 6 {
			runs = append(runs, start(t, r.args(line+" -b "+silent)...))
		}
		for _, p := range runs {
			assert.Equal(t, want, r.short(p.exits(0)))
		}
	})
}

// failOldest makes each leader refuse to say where its partitions start, and leaves their ends alone.
func failOldest(brokers *faulty.Cluster) (remove func()) {
	return faulty.OnReply(brokers, func(call faulty.Call, reply *kmsg.ListOffsetsResponse) error {
		if call.Request.(*kmsg.ListOffsetsRequest).Topics[0].Partitions[0].Timestamp == sarama.OffsetOldest {
			for i := range reply.Topics[0].Partitions {
				reply.Topics[0].Partitions[i].ErrorCode = kerr.KafkaStorageError.Code
			}
		}
		return nil
	})
}

func TestNoErrorBecomesAFinding(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r, brokers := newFaultyFixture(t)
		r.topic("payments", 5, 5)
		r.topic("refunds", 0)
		r.deleteBelow("payments", 0, 5)
		r.commit("payments", "graph", -1, 5)
		r.commit("payments", "aggregates", 5, 5)
		fails := func(line string) string { return r.short(start(t, r.args(line)...).fails()) }

		remove := failOldest(brokers)
		assert.Regexp(t, `cannot tell whether partition 0 of topic "payments" has records: .*[Dd]isk error`, fails("check payments%:graph%"))
		assert.Regexp(t, `WARNING +payments +aggregates +retention_unknown.*[Dd]isk error`, r.run(0, "check payments%:aggregates%"))
		assert.Regexp(t, `Retention is unknown: .*[Dd]isk error`, r.run(0, "status payments%:graph%"))
		remove()

		faulty.OnReply(brokers, func(_ faulty.Call, reply *kmsg.ListGroupsResponse) error {
			reply.Groups = nil
			reply.ErrorCode = kerr.CoordinatorLoadInProgress.Code
			return nil
		})
		assert.Contains(t, fails("check refunds%:graph%"), `cannot tell whether group "graph" exists`)
	})
}

func TestManyGroupsTakeFewRoundTrips(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r, brokers := newFaultyFixture(t)
		r.topic("payments", 1)
		r.topic("refunds", 0)
		r.commit("payments", "graph", 1)
		const groups = 600
		for i := range groups {
			r.commit("payments", fmt.Sprint("other", i), 1)
		}
		delay := func(faulty.Call) error { time.Sleep(40 * time.Millisecond); return nil }
		faulty.OnReply(brokers, func(call faulty.Call, _ *kmsg.FindCoordinatorResponse) error { return delay(call) })
		faulty.OnReply(brokers, func(call faulty.Call, _ *kmsg.OffsetFetchResponse) error { return delay(call) })

		assert.Contains(t, r.run(0, "check refunds%:graph%"), "the topic is empty and the group exists")
		assert.Contains(t, r.run(1, "check refunds%:grpah%"), "groups with a similar name: graph\n")
		assert.Regexp(t, `groups that commit on this topic: graph, .* and 593 more \(see --all\)\n\n`, r.run(1, "check payments%:grpah%"))
		sent := rig.Traffic{Calls: brokers.Calls("command")}.ByKind()
		assert.Zero(t, sent["FindCoordinator"], "a group's coordinator is the broker that lists it")
		assert.Less(t, sent["OffsetFetch"], groups/4, "two of the runs read every group")
	})
}

func TestTheNamesOutlastCommitsThatCannotBeRead(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r, brokers := newFaultyFixture(t)
		r.topic("payments", 1)
		r.commit("payments", "graph", 1)
		faulty.OnReply(brokers, func(call faulty.Call, _ *kmsg.OffsetFetchResponse) error {
			if bytes.Contains(call.Request.AppendTo(nil), []byte("graph")) {
				return rig.ErrReset
			}
			return nil
		})
		assert.Regexp(t, `groups with a similar name: graph\n +not every group could be listed`, r.run(1, "check payments%:grpah%"))
	})
}

func TestAListedBrokerThatIsSilentChangesNoResult(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r, brokers := newFaultyFixture(t)
		r.topic("payments", 5, 5)
		r.topic("refunds", 0)
		r.topic("waivers", 0)
		r.deleteBelow("payments", 0, 5)
		r.commit("payments", "graph", -1, 3)
		only := brokers.CoordinatorFor("graph" + r.suffix)
		for topic, partitions := range map[string]int32{"payments": 2, "refunds": 1, "waivers": 1} {
			for p := range partitions {
				require.NoError(t, brokers.MoveTopicPartition(topic+r.suffix, p, only))
			}
		}
		const line = "check payments%:graph%, refunds%:graph% --waiver-topic waivers%"
		want := r.run(0, line)

		// One is silent and one is gone, so no question that any broker can answer has a second to go to.
		brokers.Brokers[(only+1)%3].Freeze()
		brokers.Brokers[(only+2)%3].Kill()
		assert.Equal(t, ageless(want), ageless(r.run(0, line)))
		assert.NotContains(t, r.run(0, waiveGraph+" --group graph%"), "Warning")
	})
}
