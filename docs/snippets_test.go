package docs_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A block that follows <!-- from FILE --> has lines of that file, in their order. It may leave some out.
func TestQuotedCodeIsTheCodeThatRuns(t *testing.T) {
	quotation := regexp.MustCompile("(?s)<!-- from (\\S+) -->\n```\\w+\n(.*?)```")
	words := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	var quoting []string
	for _, page := range files(t, repository, ".md") {
		for _, block := range quotation.FindAllStringSubmatch(read(t, repository, page), -1) {
			quoting = append(quoting, page)
			rest := words(read(t, repository, block[1]))
			for line := range strings.Lines(block[2]) {
				var found bool
				_, rest, found = strings.Cut(rest, words(line))
				require.True(t, found, "%s quotes a line that %s doesn't have there: %s", page, block[1], line)
			}
		}
	}
	assert.Subset(t, quoting, []string{"README.md", "docs/outage.md", "docs/runbook.md"})
}
