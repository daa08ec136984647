package main

import (
	"encoding/xml"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	if os.Getenv(jobVariable) != "" {
		main()
		return
	}
	// sarama's metrics start one goroutine for the life of the process.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
}

func TestMistakesAreRefused(t *testing.T) {
	for args, cause := range map[string]string{
		"-cases timer,quick":       `no case is named "quick": choose from compare, timer,`,
		"timer":                    "choose cases with -cases",
		"-kafka real":              "want embedded, apache or host:port",
		"-rounds 0":                "want at least 1",
		"-turns 0":                 "want at least 1",
		"-hold 0s":                 "want a positive duration",
		"-cases timer -plot p.svg": "only the compare case draws a plot",
	} {
		assert.ErrorContains(t, run(strings.Fields(args), io.Discard), cause)
	}
}

func TestACaseRunsInWorkersAndPrintsItsTargets(t *testing.T) {
	if testing.Short() {
		t.Skip("the quick benchmark runs every case")
	}
	var out strings.Builder
	require.NoError(t, run([]string{"-quick", "-cases", "backlog"}, &out))
	assert.Regexp(t, `Headgate subscriber +\| rate, × no gate +\| \d+\.\d+ +\| ≥ 0\.97`, out.String())
}

func TestTheTapSeesEachCommit(t *testing.T) {
	b, err := openTestbed(t.Context(), "embedded", options{}, io.Discard)
	require.NoError(t, err)
	defer b.close()
	topic, _, err := b.topic(t.Context(), 2)
	require.NoError(t, err)
	var wire tap
	client, err := newClient(b.brokers, kgo.Dialer(wire.dialContext))
	require.NoError(t, err)
	defer client.Close()

	during := window{From: time.Now()}
	sent := []map[int32]int64{{0: 3, 1: 4}, {1: 9}}
	for _, offsets := range sent {
		require.NoError(t, commitOffsets(t.Context(), kadm.NewClient(client), "graph", topic, offsets))
	}
	during.To = time.Now()

	requests, commits := wire.seen()
	assert.Equal(t, 2, during.count(requests, kmsg.OffsetCommit))
	require.Len(t, commits, 2)
	for i, c := range commits {
		assert.Equal(t, sent[i], c.offsets)
		assert.True(t, during.has(c.at))
	}
}

func TestAScoreRunsFromTheLastCommitThatAMessageNeeded(t *testing.T) {
	at := func(n time.Duration) time.Time { return time.Unix(1000, 0).Add(n * ms) }
	committed := func(n time.Duration, offset int64) commit { return commit{at(n), at(n), map[int32]int64{0: offset}} }
	handled := func(first, second time.Duration) outcome {
		return outcome{Handled: stamps{{at(first).UnixNano(), at(second).UnixNano()}}}
	}
	r := record{
		job:      job{Groups: []string{"graph", "aggregates"}, Measured: window{at(0), at(1000)}},
		produced: stamps{{at(1).UnixNano(), at(2).UnixNano(), at(3).UnixNano()}},
		commits:  [][]commit{{committed(10, 1), committed(50, 3)}, {committed(20, 2)}},
		outcomes: map[way]outcome{subscriber: handled(23, 54), middleware: handled(23, 49)},
	}

	s, err := r.score(subscriber)
	require.NoError(t, err)
	assert.Equal(t, []time.Duration{3 * ms, 4 * ms}, s.fromCommit)
	assert.Equal(t, []time.Duration{22 * ms, 52 * ms}, s.fromProduce)

	_, err = r.score(middleware)
	assert.EqualError(t, err, "Headgate middleware handled offset 1 of partition 0 1ms before its commit")
}

func TestATableIsMarkdown(t *testing.T) {
	var out strings.Builder
	r := report{out: &out, judge: true}
	r.atMost("row", "p50, ×", 3.6, 3.5)
	r.note("row", "p99", 4)
	r.conclude("row", time.Second)
	assert.Equal(t, 1, r.missed)
	assert.Contains(t, out.String(), `

| case | measure | value | target |        |
| ---- | ------- | ----- | ------ | ------ |
| row  | p50, ×  | 3.6   | ≤ 3.5  | MISSED |
| row  | p99     | 4.0   | none   |        |
`)
}

func TestTheBusiestSecondMayBeginAtAnyTime(t *testing.T) {
	requests := []request{{Key: kmsg.Fetch, At: time.UnixMilli(1000)}}
	for _, at := range []int64{1100, 0, 800, 900, 1799, 1800, 3000} {
		requests = append(requests, request{Key: kmsg.OffsetCommit, At: time.UnixMilli(at)})
	}
	assert.Equal(t, 4, busiestSecond(requests, kmsg.OffsetCommit))
}

func TestThePlotPlacesAPointOnLogarithmicAxes(t *testing.T) {
	var svg struct {
		Panels []struct {
			Texts   []string `xml:"text"`
			Circles []struct {
				X float64 `xml:"cx,attr"`
				Y float64 `xml:"cy,attr"`
			} `xml:"circle"`
		} `xml:"g"`
	}
	require.NoError(t, xml.Unmarshal(plot([]panel{{"<1s", []point{{subscriber, 100, 10}}}}), &svg))
	require.Len(t, svg.Panels, 1)
	assert.Contains(t, svg.Panels[0].Texts, "<1s")
	require.Len(t, svg.Panels[0].Circles, 1)
	assert.InDelta(t, left+innerWidth*2/3, svg.Panels[0].Circles[0].X, 0.1)
	assert.InDelta(t, top+innerHeight*2/3, svg.Panels[0].Circles[0].Y, 0.1)
}
