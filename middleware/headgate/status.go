package headgate

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/headgate/headgate/middleware/internal/statuspage"
)

// StatusHandler serves the gates' [Gate.Status] as JSON, in the form
// {"gates":[...]}, and to a browser as a table that refreshes itself, with the
// worst trouble first. It answers GET and HEAD on any path, and asks Kafka nothing.
//
// It has no login of its own, and shows the names of topics and groups, and
// broker addresses in errors. Serve it where you serve metrics.
func StatusHandler(gates ...*Gate) http.Handler {
	return statusHandler(slices.Clone(gates))
}

type statusHandler []*Gate

func (gates statusHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "the status is read-only: use GET or HEAD", http.StatusMethodNotAllowed)
		return
	}
	statuses := make([]Status, len(gates))
	for i, g := range gates {
		if g == nil {
			http.Error(w, fmt.Sprintf("gate %d given to StatusHandler is nil: make it with headgate.New first", i+1), http.StatusInternalServerError)
			return
		}
		statuses[i] = g.Status()
	}

	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Vary", "Accept")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	// What follows can fail only if the client has gone.
	query := r.URL.Query()
	fromBrowser := strings.Contains(r.Header.Get("Accept"), "text/html")
	if query.Has("json") || !fromBrowser {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string][]Status{"gates": statuses})
	} else {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'")
		_ = statuspage.Write(w, statuses, query.Has("all"))
	}
}
