package headgate_test

import (
	"context"
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/watermark"
)

const statusBrowser = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"

func statusRequest(h http.Handler, method, target, accept string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
	request.Header.Set("Accept", accept)
	h.ServeHTTP(response, request)
	return response
}

// statusOfHeldChain returns a handler for a gate on which the chain's last stage holds offset 0.
func statusOfHeldChain(t *testing.T, name string) (http.Handler, watermark.Dependency) {
	t.Helper()
	cluster := headgatetest.New(t)
	last := watermark.Stage{Topic: cluster.Topic(t, 2), Group: cluster.Group(t, name)}
	chain := watermark.Dependency{Topic: cluster.Topic(t, 1), Group: cluster.Group(t, "extractor"), Then: []watermark.Stage{last}}
	msg := cluster.Message(t, chain.Topic, 0, nil)
	cluster.Produce(t, last.Topic, 1, 9)
	cluster.CommitPast(t, chain.Group, msg)
	cluster.Commit(t, last.Group, last.Topic, 1, 4)

	tracker, err := watermark.NewTracker(watermark.Config{Brokers: cluster.Brokers()}, nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, tracker.Close()) })
	gate, err := headgate.New(headgate.Config{Tracker: tracker, Name: name, Dependencies: []watermark.Dependency{chain}, Position: headgatetest.Position}, nil)
	require.NoError(t, err)

	msg.SetContext(t.Context())
	ended := make(chan error)
	go func() {
		_, err := gate.Middleware(message.PassthroughHandler)(msg)
		ended <- err
	}()
	t.Cleanup(func() { assert.ErrorIs(t, <-ended, context.Canceled) })
	require.Eventually(t, func() bool {
		s := gate.Status().Partitions[0].Dependencies[0]
		return s.Holding && s.State == watermark.StateBehind && s.Needed == 9 && s.End == 9
	}, 30*time.Second, 10*time.Millisecond)
	return headgate.StatusHandler(gate), chain
}

func TestStatusHandlerServesJSONByDefault(t *testing.T) {
	t.Parallel()
	handler, chain := statusOfHeldChain(t, "aml")

	for _, request := range [][2]string{{"/", ""}, {"/any/path", "*/*"}, {"/", "application/json"}, {"/?json", statusBrowser}} {
		response := statusRequest(handler, http.MethodGet, request[0], request[1])
		require.Equal(t, http.StatusOK, response.Code)
		assert.Equal(t, "application/json", response.Header().Get("Content-Type"))
		assert.Equal(t, "no-store", response.Header().Get("Cache-Control"))

		var body struct{ Gates []headgate.Status }
		require.NoError(t, json.Unmarshal(response.Body.Bytes(), &body))
		require.Len(t, body.Gates, 1)
		assert.Equal(t, "aml", body.Gates[0].Name)
		assert.Equal(t, chain.Then[0], body.Gates[0].Partitions[0].Dependencies[0].Stage)
	}
}

func TestStatusHandlerKeepsItsJSONNames(t *testing.T) {
	t.Parallel()
	handler, chain := statusOfHeldChain(t, "aml")
	body := statusRequest(handler, http.MethodGet, "/", "").Body.String()

	stage := fmt.Sprintf(`{"topic":%q,"group":%q}`, chain.Then[0].Topic, chain.Then[0].Group)
	dependency := fmt.Sprintf(`"dependency":{"topic":%q,"group":%q,"then":[%s]}`, chain.Topic, chain.Group, stage)
	for _, part := range []string{
		`{"gates":[{"name":"aml","time":"`,
		`"partitions":[{"topic":"` + chain.Topic + `","partition":0,"watermark":-1,"held":[{"offset":0,"since":"`,
		`"dependencies":[{` + dependency, `"state":"behind"`, `"holding":true,"held":{"offset":0,"since":"`, `"waived":false`,
		`"stage":` + stage + `,"partition":1,"committed":4,"needed":9,"end":9,"reading_age_ns":`,
		`"totals":[{` + dependency + `,"holds":0,"held_for_ns":0,"hold_buckets":[{"up_to_ns":5000000,"holds":0}`,
		`"early_waived":0,"early_stale":0`, `"groups":[{"group":"` + chain.Group + `","readings":`, `"errors":`,
	} {
		assert.Contains(t, body, part)
	}
}

func TestStatusHandlerShowsABrowserTheStageAndKeepsNamesText(t *testing.T) {
	t.Parallel()
	handler, chain := statusOfHeldChain(t, `</title><i>"a"&b</i>`)
	response := statusRequest(handler, http.MethodGet, "/", statusBrowser)
	page, last := response.Body.String(), chain.Then[0]

	assert.Equal(t, "text/html; charset=utf-8", response.Header().Get("Content-Type"))
	assert.Contains(t, page, `http-equiv="refresh"`)
	assert.Contains(t, page, fmt.Sprintf("<b>%s</b> on %s <small>a stage of", html.EscapeString(last.Group), last.Topic))
	assert.Regexp(t, `>1\n<td class="n">9\n<td class="n">4\n<td class="n">5\n`, page, "the stage's partition, needed, committed and lag")
	assert.NotContains(t, page, "<i>")
	assert.Contains(t, page, "</html>")
}

func TestStatusHandlerIsReadOnly(t *testing.T) {
	t.Parallel()
	handler := headgate.StatusHandler()
	assert.JSONEq(t, `{"gates":[]}`, statusRequest(handler, http.MethodGet, "/", "").Body.String())
	assert.Equal(t, http.StatusOK, statusRequest(handler, http.MethodHead, "/", "").Code)
	for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		response := statusRequest(handler, method, "/", "")
		assert.Equal(t, http.StatusMethodNotAllowed, response.Code)
		assert.Equal(t, "GET, HEAD", response.Header().Get("Allow"))
	}
}

func TestStatusHandlerNamesANilGate(t *testing.T) {
	t.Parallel()
	response := statusRequest(headgate.StatusHandler(nil), http.MethodGet, "/", "")
	assert.Equal(t, http.StatusInternalServerError, response.Code)
	assert.Contains(t, response.Body.String(), "gate 1 given to StatusHandler is nil")
}
