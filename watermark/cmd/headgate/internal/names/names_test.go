package names

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLikelyNames(t *testing.T) {
	groups := []string{"aml", "com.acme.audit", "com.acme.graph", "graph", "graph-v2", "gr", "detector"}
	for misspelt, want := range map[string][]string{
		"grpah":          {"graph"},
		"Graph":          {"com.acme.graph", "graph", "graph-v2"},
		"graph":          {"com.acme.graph", "graph-v2"},
		"com.acme.grpah": {"com.acme.graph"},
		"detecter":       {"detector"},
		"dog":            {},
	} {
		assert.Equal(t, want, Likely(groups, misspelt), misspelt)
	}
}
