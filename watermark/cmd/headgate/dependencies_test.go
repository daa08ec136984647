package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// listed returns the packages that go list prints at the top of the module.
func listed(t *testing.T, args ...string) []string {
	list := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	list.Dir = "../../.."
	text, err := list.Output()
	require.NoError(t, err)
	return strings.Fields(string(text))
}

func TestTheLibraryImportsNothingThatOnlyTheCommandNeeds(t *testing.T) {
	t.Parallel()
	packages := slices.DeleteFunc(listed(t, "./watermark/...", "./middleware/..."), func(name string) bool { return strings.Contains(name, "/cmd/") })
	library := strings.Join(listed(t, append([]string{"-deps"}, packages...)...), "\n")
	command := strings.Join(listed(t, "-deps", "./watermark/cmd/headgate"), "\n")
	assert.Contains(t, library, "github.com/IBM/sarama")
	assert.NotContains(t, library+command, "franz-go", "Kafka is reached through sarama alone")
	for _, name := range []string{"github.com/aws/", "golang.org/x/oauth2", "/keystore-go/", "/go-pkcs12", "github.com/spf13/"} {
		assert.Contains(t, command, name)
		assert.NotContains(t, library, name)
	}
}
