package headgateprom_test

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// matches returns the submatches of each match in the files that a glob names, of which there must be some.
func matches(t *testing.T, path, pattern string) [][]string {
	t.Helper()
	files, err := filepath.Glob("../../" + path)
	require.NoError(t, err)
	var found [][]string
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		found = append(found, regexp.MustCompile(pattern).FindAllStringSubmatch(string(text), -1)...)
	}
	require.NotEmpty(t, found, "%s in %s", pattern, path)
	return found
}

func TestRulesAndQueriesUseOnlySeriesThatExist(t *testing.T) {
	t.Parallel()
	s := withEveryMetric(t)
	for _, path := range []string{"docs/alerts.yml", "docs/alerts_test.yml", "docs/dashboard.json", "docs/monitoring.md", "docs/scaling_test.yml", "docs/runbook.md"} {
		for _, selector := range matches(t, path, `(headgate_\w+)(\{[^}]*\})?`) {
			name := selector[1]
			require.NotEmpty(t, s.series(name, nil), "%s in %s", name, path)
			for _, matcher := range regexp.MustCompile(`(\w+)=~?"([^"]*)"`).FindAllStringSubmatch(selector[2], -1) {
				label := matcher[1]
				assert.Contains(t, append(s.labelNames(name), "instance"), label, "%s in %s", selector[0], path)
				for value := range strings.SplitSeq(matcher[2], "|") {
					if label == "state" || label == "reason" && name == "headgate_early_releases_total" {
						assert.NotEmpty(t, s.series(name, labels{label: value}), "%s of %s in %s", value, name, path)
					}
				}
			}
		}
	}
}

func TestPromtoolIsGivenTheRecipesOwnQuery(t *testing.T) {
	t.Parallel()
	const indented = ` \|\n((?: {8,}[^\n:]+\n)+)`
	recipe, tested := matches(t, "docs/monitoring.md", `query:`+indented), matches(t, "docs/scaling_test.yml", `&query`+indented)
	assert.Equal(t, strings.Fields(recipe[0][1]), strings.Fields(tested[0][1]))
}

func TestTheManualListsExactlyTheAlerts(t *testing.T) {
	t.Parallel()
	names := func(path, pattern string) (names []string) {
		for _, match := range matches(t, path, pattern) {
			names = append(names, match[1])
		}
		return slices.Compact(names)
	}
	rules := names("docs/alerts.yml", `alert: (\w+)`)
	assert.Equal(t, rules, names("docs/runbook.md", "(?m)^\\| `(Headgate\\w+)` \\|"))
	assert.Subset(t, names("docs/alerts_test.yml", `alertname: (\w+)`), rules)
}

func TestTheManualListsExactlyTheMetricsAndTheirLabels(t *testing.T) {
	t.Parallel()
	s := withEveryMetric(t)
	var listed []string
	for _, row := range matches(t, "docs/monitoring.md", "(?m)^\\| `(headgate_\\w+)` \\| (\\w+) \\| ([^|]+) \\|") {
		name := row[1]
		listed = append(listed, name)
		require.Contains(t, s.families(), name)
		assert.Equal(t, strings.ToLower(s.families()[name].GetType().String()), row[2], name)
		assert.ElementsMatch(t, s.labelNames(name), append(strings.Split(row[3], ", "), "gate"), name)
	}
	assert.ElementsMatch(t, slices.Collect(maps.Keys(s.families())), listed)
}

func TestEveryStateHasASeriesAndASectionInTheRunbook(t *testing.T) {
	t.Parallel()
	s := newIdle(t, "aml", 1)
	var states, sections []string
	for _, constant := range slices.Concat(
		matches(t, "watermark/internal/reading/state.go", `Condition = "(\w+)"`), matches(t, "watermark/state.go", `State\("(\w+)"\)`),
	) {
		states = append(states, constant[1])
		assert.Len(t, s.series("headgate_partitions", labels{"state": constant[1]}), 1, constant[1])
	}
	for _, heading := range matches(t, "docs/runbook.md", "(?m)^### `(\\w+)`$") {
		sections = append(sections, heading[1])
	}
	assert.ElementsMatch(t, states, sections)
}

func (s scraped) labelNames(metric string) (names []string) {
	for _, l := range s.series(metric, nil)[0].GetLabel() {
		names = append(names, l.GetName())
	}
	return names
}
