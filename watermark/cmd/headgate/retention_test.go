package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/retention"
)

const day = 24 * time.Hour

// topicWith creates an empty topic with settings, given as name=value.
func (r *fixture) topicWith(name string, partitions int, settings ...string) {
	configs := map[string]string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		configs[key] = value
	}
	r.CreateTopic(r.t, name+r.suffix, partitions, configs)
	for p := range int32(partitions) {
		r.AwaitEnd(r.t, name+r.suffix, p, 0) // Apache Kafka takes a moment to serve it.
	}
}

// write adds a record of each age, in one batch.
func (r *fixture) write(topic string, partition int32, ages ...time.Duration) {
	var records []*kgo.Record
	for _, age := range ages {
		records = append(records, &kgo.Record{Topic: topic + r.suffix, Partition: partition, Key: []byte(rand.Text()), Timestamp: time.Now().Add(-age)})
	}
	require.NoError(r.t, r.NewClient(r.t, kgo.ProducerLinger(50*time.Millisecond)).ProduceSync(r.t.Context(), records...).FirstErr())
}

const tenDays = "retention.ms=864000000"

func TestStatusShowsLagAsTime(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topicWith("payments", 3, tenDays)
		r.write("payments", 0, 3*day, 2*day+150*time.Minute, time.Hour)
		r.write("payments", 1, 5*day, 90*time.Minute+time.Second)
		r.write("payments", 2, 5*day)
		r.commit("payments", "graph", 1, 2, 1)
		r.commit("payments", "aggregates", 3, 1, 1)
		const line = "status payments%:graph%, payments%:aggregates%"
		assertText(t, `
			payments: 3 partitions, lag 3, laggard graph (behind on 1)
			The oldest record that graph hasn't passed is 2d2h old, and retention may delete it in 7d21h.

			PARTITION  graph  aggregates  WATERMARK  END  LAG  AGE    STATE   LAGGARD
			0          1      3           1          3    2    2d2h   behind  graph
			1          2      1           1          2    1    1h30m  behind  aggregates
			2          1      1           1          1    0    -      clear   -`, r.run(0, line))

		var report struct{ Topics []retention.Margin }
		require.NoError(t, json.Unmarshal([]byte(r.run(0, line+" --json")), &report))
		assert.InDelta(t, 2*day+150*time.Minute, *report.Topics[0].Age, float64(time.Minute))
		assert.Equal(t, 10*day, *report.Topics[0].Age+*report.Topics[0].Left)
	})
}

func TestAnAgeIsFoundInLargeBatches(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	const partitions = 12
	r.topicWith("payments", partitions, "retention.ms=-1")
	for p := range int32(partitions) {
		r.Write(t, &kgo.Record{Topic: "payments" + r.suffix, Partition: p, Value: make([]byte, 600_000), Timestamp: time.Now().Add(-2 * day)})
	}
	text := r.run(0, "status payments%:graph% --request-timeout 30s")
	assert.Contains(t, text, "The oldest record that graph hasn't passed is 2d old.\n")
	assert.Equal(t, partitions+1, strings.Count(text, " 2d "), text)
}

func TestMarkersAndAbortedRecordsHaveNoAge(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topicWith("edges", 1, tenDays)
		aborted := r.Begin(t)
		require.NoError(t, aborted.Client.ProduceSync(t.Context(), &kgo.Record{Topic: "edges" + r.suffix, Timestamp: time.Now().Add(-9 * day)}).FirstErr())
		aborted.End(kgo.TryAbort)
		r.AwaitEnd(t, "edges"+r.suffix, 0, 2)
		r.commit("edges", "graph", 0)
		assert.Contains(t, r.run(0, "check edges%:graph%"), "passed, of names")
		assert.NotContains(t, r.run(0, "status edges%:graph%"), "oldest record")

		r.write("edges", 0, 2*day)
		assert.Contains(t, r.run(0, "status edges%:graph%"), "hasn't passed is 2d old")
	})
}

func TestCheckWarnsNearTheEdgeOfRetentionAndOverIt(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topicWith("payments", 2, tenDays)
		r.write("payments", 0, 9*day, 9*day, 8*day+time.Hour, 7*day)
		r.write("payments", 1, time.Hour)
		r.deleteBelow("payments", 0, 2)
		r.commit("payments", "safe", 3, 0)
		r.commit("payments", "near", 2, 0)
		r.commit("payments", "over", 0, 1)
		const line = "check payments%:safe%, payments%:near%, payments%:over%"
		const near = "near_retention on 1 of 2 partitions (0): the first record that it hasn't passed is 8d1h old, and retention may delete it in 1d22h"
		assertText(t, `
			RESULT   TOPIC     GROUP  FINDING
			ok       payments  safe   commits on 2 of 2 partitions
			                          behind by 2 offsets, and the oldest record that it hasn't passed is 7d old
			WARNING  payments  near   `+near+`
			WARNING  payments  over   deleted_unread on 1 of 2 partitions (0): Kafka has deleted 2 offsets that it had not passed
			                          `+near+`

			2 of 3 checks gave a warning.`, r.run(0, line))
		assert.Contains(t, r.run(1, line+" --fail-on-warning"), "2 of 3 checks failed.")
		assert.Regexp(t, `"warnings": \[\s+\{\s+"state": "deleted_unread",\s+"partitions": \[\s+0\s+\]`, r.run(0, line+" --json"))
		assert.Contains(t, r.run(0, "status payments%:near%, payments%:over%"),
			"laggard over (deleted_unread on 1)\nKafka has deleted 2 offsets that over had not passed.\n")
	})
}

func TestCheckWarnsOfASizeLimitAndOfTombstones(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topicWith("payments", 1, "retention.ms=-1", "retention.bytes=1000000")
		r.ProduceEach(t, "payments"+r.suffix, 100)
		r.commit("payments", "near", 30)
		r.commit("payments", "safe", 60)
		assert.Contains(t, r.run(0, "check payments%:near%"), "passed, of names", "nothing shows that the limit has been reached")
		r.deleteBelow("payments", 0, 20)
		assert.Regexp(t, `WARNING +payments +near +near_retention: it is in the oldest quarter.*\nok `, r.run(0, "check payments%:near%, payments%:safe%"))

		r.topicWith("accounts", 1, "cleanup.policy=compact", "delete.retention.ms=86400000")
		r.write("accounts", 0, 2*day)
		r.commit("accounts", "graph", 0)
		assert.Contains(t, r.run(0, "check accounts%:graph%"), "is 2d old, and retention may delete it at any moment (by delete.retention.ms)")
	})
}

func TestCheckSaysWhetherTheTopicsForAnOutageWouldServe(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topicWith("payments", 1, tenDays, "max.message.bytes=500000")
		r.commit("payments", "graph", 0)
		r.topicWith("waivers", 1, "retention.ms=-1")
		r.topicWith("recheck", 3, tenDays, "max.message.bytes=501024")
		const check = "check payments%:graph% "
		assertText(t, `
			RESULT  TOPIC     GROUP  FINDING
			ok      payments  graph  commits on 1 of 1 partition
			ok      waivers   -      it can take waivers, and keeps them for good
			ok      recheck   -      it can take copies, and keeps them for 10d

			3 checks passed, of names, rights, commits and retention. No check shows that a group is running.`, r.run(0, check+"--waiver-topic waivers% --recheck-topic recheck%"))

		for i, c := range []struct {
			use        string
			partitions int
			setting    string
			code       int
			finding    string
		}{
			{"waiver", 0, "", 1, "topic_missing: create it"},
			{"waiver", 2, tenDays, 1, "bad_setting: it has 2 partitions"},
			{"waiver", 1, "cleanup.policy=compact,delete", 1, "bad_setting: it is compacted"},
			{"waiver", 1, "retention.ms=3600000", 1, "bad_setting: it keeps a record for 1h, and a waiver may last 24h"},
			{"waiver", 1, "retention.bytes=1000000", 0, "bad_setting: retention.bytes may delete"},
			{"recheck", 0, "", 1, "topic_missing: create it"},
			{"recheck", 1, "cleanup.policy=compact", 1, "bad_setting: it is compacted"},
			{"recheck", 1, "retention.ms=8000", 1, "bad_setting: it keeps a copy for 8s, less than payments keeps its original"},
			{"recheck", 1, "retention.ms=172800000", 0, "bad_setting: it keeps a copy for 2d"},
			{"recheck", 1, "max.message.bytes=400000", 1, "doesn't fit: raise max.message.bytes from 400000 to at least 501024"},
			{"recheck", 1, "max.message.bytes=500000", 0, "doesn't fit: raise max.message.bytes from 500000 to at least 501024"},
		} {
			topic := fmt.Sprint("topic", i)
			if c.partitions > 0 {
				r.topicWith(topic, c.partitions, tenDays, c.setting)
			}
			text := r.run(c.code, check+"--"+c.use+"-topic "+topic+"%")
			assert.Contains(t, text, c.finding)
			assert.NotContains(t, text, "passed, of names")
		}
	})
}

func TestCheckGivesTheAgeOfALaggingGroupsOldestRecord(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topicWith("payments", 2, tenDays)
		r.write("payments", 0, 5*time.Hour, 2*time.Hour, time.Hour)
		r.write("payments", 1, 4*time.Hour)
		r.commit("payments", "graph", 1, 0)
		assertText(t, `
			RESULT  TOPIC     GROUP  FINDING
			ok      payments  graph  commits on 2 of 2 partitions
			                         behind by 3 offsets, and the oldest record that it hasn't passed is 4h old

			1 check passed, of names, rights, commits and retention. No check shows that a group is running.`, r.run(0, "check payments%:graph%"))
		assert.Regexp(t, `"lag": 3,\s+"age_ns": 144\d{11}\b`, r.run(0, "check payments%:graph% --json"))

		line := "check payments%:graph%"
		for i := range 20 {
			r.commit("payments", fmt.Sprint("group", i), 2, 1)
			line += fmt.Sprint(", payments%:group", i, "%")
		}
		assert.Contains(t, r.run(0, line), "Furthest behind: graph on payments, whose oldest record is 4h old.")
	})
}
