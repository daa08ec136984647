package main

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestDocsShowTheTestedSettings(t *testing.T) {
	page, err := os.ReadFile("../../docs/dependencies.md")
	require.NoError(t, err)
	for _, setting := range slices.Concat(javaClassicAuto, javaClassicSync, javaNewSync, librdkafkaSafe, flinkAligned, streamsEOS) {
		require.Contains(t, string(page), setting)
	}
	for _, s := range scenarios {
		require.Contains(t, string(page), "`"+s.name+"`")
	}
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

func TestChoose(t *testing.T) {
	chosen, err := choose([]string{"streams", "streams-then"})
	require.NoError(t, err)
	require.Len(t, chosen, 2)

	_, err = choose([]string{"flink", "spark"})
	require.ErrorContains(t, err, `no scenario begins with "spark"`)
}
