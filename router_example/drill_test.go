package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheDrillsRecheckFindsWhatTheWaiverMissed(t *testing.T) {
	t.Parallel()
	e := execute(t.Context(), false, "-drill", "-duration", "4s", "-listen", "127.0.0.1:0")
	url := e.await(t, `Status at (\S+)`)[1]
	e.await(t, `headgate waive`)
	assert.Contains(t, get(t, url+"metrics"), `gate="aml"`)

	require.Equal(t, exitOK, <-e.exit, e)
	assert.Regexp(t, `held by group "graph.*\n +200 payments, 100 checked, 0 of them early`, e)
	assert.Regexp(t, `300 payments, 300 checked, 200 of them early, 0 checked again; cases missed: 2\n`, e)
	assert.Regexp(t, `400 payments, 400 checked, 200 of them early, 200 checked again; cases missed: 0\n`, e)
	assert.Regexp(t, `missed without the graph +2\n +of those, found by the recheck +2\n`, e)
	assert.Regexp(t, `stale reads +0\ndead letters +0\n\nPASS`, e)
}

func TestTheDrillFailsWithoutTheRecheck(t *testing.T) {
	t.Parallel()
	e := execute(t.Context(), false, "-drill", "-duration", "4s", "-no-recheck")
	require.Equal(t, exitFailed, <-e.exit, e)
	assert.Regexp(t, `missed without the graph +2\n +of those, found by the recheck +0\n`, e)
	assert.Contains(t, e.String(), "FAIL: 2 cases were never found")
	assert.Contains(t, e.String(), "FAIL: 200 payments went early and were never checked again")
	assert.NotContains(t, e.String(), "PASS")
}
