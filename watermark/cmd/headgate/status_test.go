package main

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/lag"
)

// ageless replaces each age and each time left.
func ageless(text string) string {
	return regexp.MustCompile(`\b(\d+[dhms])+\b`).ReplaceAllString(text, "T")
}

func TestStatusNamesTheLaggardAndSplitsTheGroupsLag(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("payments", 100, 50, 20, 0)
		r.commit("payments", "graph", 40, 50, 20)
		r.commit("payments", "aggregates", 90, 45, 20)
		r.commit("payments", "detector", 30, 48, 5)

		assertText(t, `
			payments: 4 partitions, lag 65, laggard graph (behind on 1)
			detector: lag 87, releasable 25, held 62
			The oldest record that graph hasn't passed is T old, and retention may delete it in T.

			PARTITION  graph  aggregates  WATERMARK  END  LAG  AGE  STATE            LAGGARD     detector  RELEASABLE  HELD
			0          40     90          40         100  60   T    behind           graph       30        10          60
			1          50     45          45         50   5    T    behind           aggregates  48        0           2
			2          20     20          20         20   0    -    clear            -           5         15          0
			3          -      -           -          0    0    -    never_committed  -           -         0           0`,
			ageless(r.run(0, "status payments%:graph%, payments%:aggregates% --group detector%")))
	})
}

func TestAnEmptyPartitionHasNoLaggard(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("payments", 5, 0)
		r.commit("payments", "graph", 5)
		assert.Contains(t, r.run(0, "status payments%:graph%"), "payments: 2 partitions, lag 0, no laggard\n")
	})
}

func TestStatusOfCommitsThatReleaseNothing(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("payments", 10, 10, 10)
		r.commit("payments", "graph", lag.Unknown, 99, 10)
		r.commit("payments", "detector", 2, 4)

		assertText(t, `
			payments: 3 partitions, lag unknown, laggard graph (never_committed on 1)
			detector: lag 14 or more, releasable unknown, held 14 or more (never_committed on 1)
			The oldest record that graph hasn't passed is T old, and retention may delete it in T.

			PARTITION  graph  WATERMARK  END  LAG  AGE  STATE            LAGGARD  detector  RELEASABLE  HELD
			0          -      -          10   -    T    never_committed  graph    2         0           8
			1          99     -          10   -    -    beyond_end       graph    4         0           6
			2          10     10         10   0    -    clear            -        -         -           -`,
			ageless(r.run(0, "status payments%:graph% --group detector%")))
		assert.Regexp(t, `^paymnets: topic_missing\n.*topic "paymnets"`, r.run(0, "status paymnets%:graph% --group detector%"))
	})
}

func TestStatusOfAChain(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("payments", 10)
		r.topic("edges", 30, 30)
		r.commit("payments", "extractor", 8)
		r.commit("edges", "graph", 30, 12)
		const line = "status payments%:extractor% then edges%:graph%"

		assertText(t, `
			payments: 1 partition, lag unknown, laggard edges:graph (behind on 1)
			Only a running gate knows the watermark while a later stage is behind.
			The oldest record that extractor hasn't passed is T old, and retention may delete it in T.

			PARTITION  extractor  WATERMARK  END  LAG  AGE  STATE   LAGGARD
			0          8          -          10   -    T    behind  edges:graph

			edges: 2 partitions, lag 18, laggard graph (behind on 1)
			The oldest record that graph hasn't passed is T old, and retention may delete it in T.

			PARTITION  graph  WATERMARK  END  LAG  AGE  STATE   LAGGARD
			0          30     30         30   0    -    clear   -
			1          12     12         30   18   T    behind  graph`, ageless(r.run(0, line)))

		r.commit("edges", "graph", 30, 30)
		assert.Regexp(t, `^payments: 1 partition, lag 2, laggard extractor \(behind on 1\)\n.*\n\n.*\n0 +8 +8 +10 +2 +\w+ +behind +extractor\n`, r.run(0, line))
	})
}

func TestAFinalMarkerAndAnEmptyPartitionDelayNeitherAChainNorAWait(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("payments", 10)
		r.topic("edges", 0, 0)
		r.Begin(t).Write("edges"+r.suffix, 0, 1, nil).End(kgo.TryCommit)
		r.commit("payments", "extractor", 10)
		r.commit("edges", "graph", 1)

		r.run(0, "wait edges%:graph% --timeout 30s")
		assert.Contains(t, r.run(0, "status payments%:extractor% then edges%:graph%"), "payments: 1 partition, lag 0, no laggard\n")
	})
}

func TestStatusOfAnOrigin(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("payments", 10)
		r.topic("enriched", 7, 0)
		r.commit("payments", "graph", 4)
		r.commit("enriched", "detector", 2)
		const line = "status enriched% from payments%:graph% --group detector%"
		assert.Contains(t, r.run(0, line), "enriched: 2 partitions, lag unknown, laggard payments:graph (behind on 1)\n")

		r.commit("payments", "graph", 10)
		assert.Contains(t, r.run(0, line), "enriched: 2 partitions, lag 0, no laggard\ndetector: lag 5, releasable 5, held 0\n")
	})
}

func TestStatusAsJSON(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("payments", 10)
		r.commit("payments", "graph", 7)
		r.commit("payments", "detector", 5)
		assertJSON(t, `{"topics": [{
			"topic": "payments", "topic_id": 0, "age_ns": 0, "retention_left_ns": 0,
			"held": true, "lag": 3, "state": "behind", "laggard": {"topic": "payments", "group": "graph"},
			"group": {"name": "detector", "lag": 5, "releasable": 2, "held": 3},
			"partitions": [{
				"partition": 0, "commits": {"graph": 7}, "watermark": 7, "start": 0, "end": 10, "age_ns": 0, "retention_left_ns": 0,
				"lag": 3, "state": "behind", "laggard": {"topic": "payments", "group": "graph"},
				"group": {"name": "detector", "committed": 5, "lag": 5, "releasable": 2, "held": 3}}]}]}`,
			regexp.MustCompile(`(_ns|topic_id)": (\d+|"[\w-]{22}")`).ReplaceAllString(r.run(0, "status payments%:graph% --group detector% --json"), `$1": 0`))
	})
}

func TestTenThousandPartitionsFitAScreen(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r, _ := newFaultyFixture(t)
		partitions := 10_000
		behind := 9876
		if testing.Short() {
			partitions = 1000
			behind = 876
		}
		ends := make([]int, partitions)
		commits := kadm.Offsets{}
		ends[behind] = 50
		r.topic("payments", ends...)
		for p := range int32(partitions) {
			commits.AddOffset("payments"+r.suffix, p, 0, -1)
		}
		require.NoError(t, r.Admin.CommitAllOffsets(t.Context(), "graph"+r.suffix, commits))

		summary := r.run(0, "status payments%:graph%")
		assert.Regexp(t, fmt.Sprintf(`^payments: %d partitions, lag 50, laggard graph \(behind on 1\)\nThe oldest.*\n\nPARTITION.*\n%d `, partitions, behind), summary)
		assert.Contains(t, summary, fmt.Sprintf("8 of %d partitions in 1 topic. Use --all", partitions))
		for _, text := range []string{summary, r.run(1, "check payments%:graph%, payments%:grpah%")} {
			assert.Less(t, strings.Count(text, "\n"), 24)
		}

		assert.Contains(t, r.run(1, "wait payments%:graph% --timeout 1s"), fmt.Sprintf("partition %d (behind", behind))
		assert.Equal(t, 4+partitions, strings.Count(r.run(0, "status payments%:graph% --all"), "\n"))
		var whole struct {
			Topics []struct{ Partitions []json.RawMessage }
		}
		require.NoError(t, json.Unmarshal([]byte(r.run(0, "status payments%:graph% --json")), &whole))
		assert.Len(t, whole.Topics[0].Partitions, partitions)
	})
}

func TestNothingIsHeldOnAPartitionThatRetentionHasEmptied(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("payments", 100, 10)
		r.deleteBelow("payments", 0, 100)
		r.commit("payments", "young", -1, 10)
		r.commit("payments", "slow", 100, 4)
		r.commit("payments", "detector", -1, 4)
		const dependencies = " payments%:young%, payments%:slow%"
		assert.Contains(t, r.run(0, "status --group detector%"+dependencies),
			"payments: 2 partitions, lag 6, laggard slow (behind on 1)\ndetector: lag 6, releasable 0, held 6\n")

		p := start(t, r.args("wait"+dependencies)...)
		r.awaitText(&p.stderr, "6 to go, laggard payments:slow (behind)\n")
		r.commit("payments", "slow", 100, 10)
		p.exits(0)
	})
}

// chainOf returns a dependency with so many stages, whose topics are missing.
func chainOf(stages int) string {
	chain := make([]string, stages)
	for i := range chain {
		chain[i] = fmt.Sprintf("t%d:g%[1]d", i)
	}
	return strings.Join(chain, " then ")
}

func TestTheLongestChainEndsAndALongerOneIsRefused(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		for line, code := range map[string]int{"check ": 1, "status ": 0, "wait --timeout 1s ": 1} {
			text := r.run(code, line+chainOf(1000))
			assert.Contains(t, text, "topic_missing", line)
			assert.Less(t, len(text), 4000, line)
			assert.Regexp(t, `^headgate: .*3000 stages, and the limit is 1000.*\n$`, start(t, r.args(line+chainOf(3000))...).fails())
		}
	})
}
