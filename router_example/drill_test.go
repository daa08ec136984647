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
	e.await(t, `The graph service crashes`)
	e.await(t, `headgate waive`)
	assert.Contains(t, get(t, url+"metrics"), `gate="aml"`)

	require.Equal(t, exitOK, <-e.exit, e)
	// The graph dies at payment 125 or just after, and each partition stops at a payment near that.
	assert.Regexp(t, `held by group "graph.*unavailable.*\n +200 payments, 1\d\d checked, 0 of them early`, e)
	early := e.await(t, `300 payments, 300 checked, (1\d\d|200) of them early, 0 checked again; cases missed: ([12])\n`)
	assert.Regexp(t, `400 payments, 400 checked, `+early[1]+` of them early, `+early[1]+` checked again; cases missed: 0\n`, e)
	assert.Regexp(t, `missed without the graph +`+early[2]+`\n +of those, found by the recheck +`+early[2]+`\n`, e)
	assert.Regexp(t, `stale reads +0\ndead letters +0\npayments +400\n +of those, with a full check +400\n\nPASS`, e)
}

func TestTheDrillFailsWithoutTheRecheck(t *testing.T) {
	t.Parallel()
	e := execute(t.Context(), false, "-drill", "-duration", "4s", "-no-recheck")
	require.Equal(t, exitFailed, <-e.exit, e)
	missed := e.await(t, `missed without the graph +([12])\n +of those, found by the recheck +0\n`)[1]
	early := e.await(t, `payments that went early +(1\d\d|200)\n`)[1]
	assert.Contains(t, e.String(), "FAIL: "+missed+" cases were never found")
	assert.Contains(t, e.String(), "FAIL: "+early+" payments went early and were never checked again")
	assert.Contains(t, e.String(), "FAIL: "+early+" payments never had a full check")
	assert.NotContains(t, e.String(), "PASS")
}
