package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestDocsShowTheTestedSettings(t *testing.T) {
	page, err := os.ReadFile("../../docs/dependencies.md")
	require.NoError(t, err)
	for _, setting := range slices.Concat(javaClassicAuto, javaClassicByHand, javaNewByHand, librdkafkaSafe, librdkafkaByHand, flinkAligned, streamsEOS) {
		require.Contains(t, string(page), setting)
	}
	readme, err := os.ReadFile("README.md")
	require.NoError(t, err)
	for _, s := range scenarios {
		require.Contains(t, string(readme), "`"+s.name+"`")
	}
}

// Each recipe on the page follows a comment that names the program which runs it.
func TestDocsShowTheTestedLoops(t *testing.T) {
	page, err := os.ReadFile("../../docs/dependencies.md")
	require.NoError(t, err)
	recipes := regexp.MustCompile("(?s)<!-- from testing/interop/(\\S+) -->\n```\\w+\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	require.NotEmpty(t, recipes)
	unindented := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	for _, recipe := range recipes {
		program, err := os.ReadFile(recipe[1])
		require.NoError(t, err)
		require.Contains(t, unindented(string(program)), unindented(recipe[2]))
	}
}

func TestATimedScenarioReportsItsDelayAndCanLoseATimedPayment(t *testing.T) {
	path := filepath.Join(t.TempDir(), "store")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	d := &detector{store: &store{path: path}}
	for _, id := range []int{0, payments} {
		p, err := decodePayment(payment{id: id, sent: time.Now().Add(-time.Hour)}.record("payments").Value)
		require.NoError(t, err)
		require.NoError(t, d.handle(p))
	}
	require.Len(t, d.count().delays, 1, "the backlog is not timed")
	require.InDelta(t, 1, d.count().delays[0].Hours(), 0.5)

	o := outcome{scenario: scenario{timed: true}, tallies: map[form]tally{
		asMiddleware: {released: payments + timedPayments, delays: []time.Duration{9 * time.Millisecond, time.Millisecond}},
		asSubscriber: {released: payments + timedPayments - 1, delays: []time.Duration{2 * time.Millisecond}},
	}}
	require.Equal(t, "2.0, 9.0", o.delay())
	require.EqualError(t, o.failure(), "the subscriber never released 1 payments")
}

func TestDetectorCountsEarlyReleases(t *testing.T) {
	path := filepath.Join(t.TempDir(), "store")
	require.NoError(t, os.WriteFile(path, []byte("10\n1"), 0o600))
	d := &detector{store: &store{path: path}}

	for _, id := range []int{10, 1, 1, 0} {
		require.NoError(t, d.handle(newPayment(id)))
	}
	require.Equal(t, tally{released: 3, early: 2, underBacklog: 3}, d.count(), "only 10 is stored: the last line is unfinished")
}

func TestVerdict(t *testing.T) {
	clean, early, short := tally{released: payments}, tally{released: payments, early: 1}, tally{released: payments - 1}
	for name, c := range map[string]struct {
		control                bool
		middleware, subscriber tally
		failure                string
	}{
		"safe":               {false, clean, clean, ""},
		"early":              {false, clean, early, "the subscriber released 1 payments early"},
		"lost":               {false, short, clean, "the middleware never released 1 payments"},
		"control caught":     {true, early, early, ""},
		"control not caught": {true, early, clean, "the control was not caught behind the subscriber"},
	} {
		t.Run(name, func(t *testing.T) {
			err := outcome{
				scenario: scenario{control: c.control},
				tallies:  map[form]tally{asMiddleware: c.middleware, asSubscriber: c.subscriber},
			}.failure()
			if c.failure == "" {
				require.NoError(t, err)
			} else {
				require.EqualError(t, err, c.failure)
			}
		})
	}
}

func TestALateDependencysUnreadPaymentsMustBeMarked(t *testing.T) {
	judge := func(early, earlyUnproven, unproven int) error {
		return scenario{late: true}.judge(asMiddleware, tally{released: payments, early: early, earlyUnproven: earlyUnproven, unproven: unproven})
	}
	require.NoError(t, judge(backlog, backlog, backlog+5))
	require.ErrorContains(t, judge(backlog+1, backlog, backlog+5), "released 1 payments that the dependency never read")
	require.ErrorContains(t, judge(0, 0, 0), "did not start at the newest offset")
	require.ErrorContains(t, judge(backlog, backlog, payments), "never stopped marking")
}

func TestChoose(t *testing.T) {
	chosen, err := choose([]string{"streams", "streams-then"})
	require.NoError(t, err)
	require.Len(t, chosen, 2)

	_, err = choose([]string{"flink", "spark"})
	require.ErrorContains(t, err, `no scenario begins with "spark"`)
}
