package harness

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/headgate/headgate/testing/support/rig"
)

func TestMain(m *testing.M) { rig.Main(m, 8) }

func TestTheReportHasEachProbesMedianAndP99(t *testing.T) {
	p := newProbe("with", "probe", "aggregates")
	for id := range 200 {
		p.delays[id] = time.Duration(199-id) * time.Millisecond
	}
	var report strings.Builder
	printDelays(&report, []*probe{p})
	assert.Regexp(t, `median +p99\nwith +100 ms +198 ms\n`, report.String())
}

func TestTheSeedDecidesTheStream(t *testing.T) {
	assert.Equal(t, newStream(1, 400), newStream(1, 400))
	assert.NotEqual(t, newStream(1, 400), newStream(2, 400))
}

func TestVerdictExcusesOnlyWhatWasMarked(t *testing.T) {
	cases := []plantedCase{{crime: mule, payments: []int{0, 1}}, {crime: ring, payments: []int{2}}}
	caught := Finding{Alerts: []string{mule}}
	for name, test := range map[string]struct {
		findings map[int][]Finding
		failure  string
	}{
		"caught":                 {findings: map[int][]Finding{1: {caught}}},
		"stale and missed, told": {findings: map[int][]Finding{1: {{Stale: 1, Early: true}}}},
		"stale, not told":        {map[int][]Finding{0: {{Stale: 1}}, 1: {caught}}, "stale reads 1, cases missed 0"},
		"told only on a resend":  {map[int][]Finding{1: {{Stale: 1}, {Stale: 1, Early: true}}}, "stale reads 1, cases missed 0"},
		"told of another case":   {map[int][]Finding{2: {{Early: true}}}, "stale reads 0, cases missed 1"},
		"the wrong alert":        {map[int][]Finding{1: {{Alerts: []string{ring}}}}, "stale reads 0, cases missed 1"},
	} {
		card := newScorecard("fraud", true, mule)
		card.findings = test.findings
		err := verdict([]score{card.score(cases)})
		if test.failure == "" {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorContains(t, err, test.failure, name)
		}
		card.gated = false
		assert.NoError(t, verdict([]score{card.score(cases)}), name)
	}
}
