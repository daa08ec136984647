//go:build prometheus

package docs_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// dashboard has the parts of dashboard.json that ask Prometheus something.
type dashboard struct {
	Templating struct {
		List []struct{ Name, Query string }
	}
	Panels []struct {
		Title   string
		Targets []struct{ Expr, LegendFormat string }
	}
}

// The test needs prometheus on the PATH. Its name for the gate is the one that the dashboard's variable offers.
func TestEveryQueryOfTheDashboardGivesDataOnTheDrill(t *testing.T) {
	var board dashboard
	require.NoError(t, json.Unmarshal([]byte(read(t, repository, "docs/dashboard.json")), &board))
	require.NotEmpty(t, board.Panels)

	example := filepath.Join(t.TempDir(), "example")
	run(t, "go", "build", "-o", example, "../router_example")
	target := freeAddress(t)
	p := startPrometheus(t, target)
	began := time.Now()
	// The graph is down for half of this time. Its lag shows only once the partition's end is read, which may take 5 s.
	run(t, example, "-drill", "-duration", "16s", "-listen", target)

	gates := p.offered(board, "gate")
	require.Equal(t, []string{"aml"}, gates)
	variables := strings.NewReplacer("$gate", gates[0], "$__rate_interval", "2s")
	for _, panel := range board.Panels {
		require.NotEmpty(t, panel.Targets, panel.Title)
		for _, query := range panel.Targets {
			all := p.querySince(began, variables.Replace(query.Expr))
			assert.NotEmpty(t, all, "%s: %s", panel.Title, query.Expr)
			// The detector may handle all that is releasable between two scrapes.
			if !strings.Contains(query.Expr, "releasable") {
				assert.Positive(t, peak(t, all), "%s: %s", panel.Title, query.Expr)
			}
			for _, label := range regexp.MustCompile(`{{(\w+)}}`).FindAllStringSubmatch(query.LegendFormat, -1) {
				for _, s := range all {
					assert.Contains(t, s.Metric, label[1], "the legend of %s", panel.Title)
				}
			}
		}
	}

	assert.Positive(t, peak(t, p.querySince(began, `partition:headgate_held_offset:max{group="graph"}`)), "the rules see the drill's holds")
	assert.Empty(t, p.querySince(began, `ALERTS{alertstate="firing"}`), "an outage of seconds wakes nobody")
}

func run(t *testing.T, program string, args ...string) {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func freeAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	return listener.Addr().String()
}

// prometheus is a server that runs until its test ends.
type prometheus struct {
	t       *testing.T
	address string
}

const prometheusConfig = `
global: {scrape_interval: 100ms, evaluation_interval: 500ms}
rule_files: [%q]
scrape_configs: [{job_name: drill, static_configs: [{targets: [%q]}]}]
`

// startPrometheus returns once the server has tried to scrape the target.
func startPrometheus(t *testing.T, target string) prometheus {
	t.Helper()
	rules, err := filepath.Abs("alerts.yml")
	require.NoError(t, err)
	folder := t.TempDir()
	config := filepath.Join(folder, "prometheus.yml")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, prometheusConfig, rules, target), 0o600))

	p := prometheus{t: t, address: freeAddress(t)}
	server := exec.CommandContext(t.Context(), "prometheus",
		"--config.file", config, "--storage.tsdb.path", folder, "--web.listen-address", p.address, "--log.level", "error")
	server.Stderr = os.Stderr
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // The end of the test's context kills it.

	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.Contains(c, get[[]string](c, p, "label/__name__/values", nil), "up")
	}, time.Minute, 100*time.Millisecond)
	return p
}

// get returns the data of an answer from the HTTP API.
func get[Data any](t require.TestingT, p prometheus, path string, parameters url.Values) Data {
	response, err := http.Get("http://" + p.address + "/api/v1/" + path + "?" + parameters.Encode())
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	var answer struct {
		Error string
		Data  Data
	}
	require.NoError(t, json.NewDecoder(response.Body).Decode(&answer))
	require.Empty(t, answer.Error, parameters)
	return answer.Data
}

// offered returns the values of one of the dashboard's variables, as Grafana asks for them.
func (p prometheus) offered(board dashboard, variable string) []string {
	for _, v := range board.Templating.List {
		call := regexp.MustCompile(`^label_values\((\w+), (\w+)\)$`).FindStringSubmatch(v.Query)
		if v.Name == variable && call != nil {
			return get[[]string](p.t, p, "label/"+call[2]+"/values", url.Values{"match[]": {call[1]}})
		}
	}
	return nil
}

// A series has its points as pairs of a time and a value.
type series struct {
	Metric map[string]string
	Values [][2]json.Number
}

func (p prometheus) querySince(start time.Time, query string) []series {
	return get[struct{ Result []series }](p.t, p, "query_range", url.Values{
		"query": {query},
		"start": {start.Format(time.RFC3339Nano)},
		"end":   {time.Now().Format(time.RFC3339Nano)},
		"step":  {"50ms"},
	}).Result
}

// peak returns the greatest value, or zero if there is no data.
func peak(t *testing.T, all []series) (greatest float64) {
	t.Helper()
	for _, s := range all {
		for _, point := range s.Values {
			value, err := strconv.ParseFloat(point[1].String(), 64)
			require.NoError(t, err)
			greatest = max(greatest, value)
		}
	}
	return greatest
}
