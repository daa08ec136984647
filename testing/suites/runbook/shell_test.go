//go:build apache

package runbook_test

import (
	"context"
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/testdata/jvm"
)

const patience, tick = time.Minute, 100 * time.Millisecond

//go:embed tools.pom.xml
var pom []byte

// mainClasses has what each of Kafka's scripts runs.
var mainClasses = map[string]string{
	"kafka-acls.sh":            "org.apache.kafka.tools.AclCommand",
	"kafka-cluster.sh":         "org.apache.kafka.tools.ClusterTool",
	"kafka-configs.sh":         "org.apache.kafka.tools.ConfigCommand",
	"kafka-consumer-groups.sh": "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
	"kafka-transactions.sh":    "org.apache.kafka.tools.TransactionsCommand",
}

// commands returns every line of the runbook's shell blocks, in three parts.
func commands(t *testing.T) (triage, outage, states []string) {
	in := func(text string) (lines []string) {
		for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)\n *```").FindAllStringSubmatch(text, -1) {
			lines = append(lines, strings.Split(strings.ReplaceAll(block[1], "\\\n", ""), "\n")...)
		}
		return lines
	}
	first, rest, _ := strings.Cut(read(t, "../../../docs/runbook.md"), "\n## An outage")
	second, third, _ := strings.Cut(rest, "\n## States")
	return in(first), in(second), in(third)
}

// shell has headgate and Kafka's scripts on its path.
type shell struct {
	dir string
	env []string
}

func newShell(t *testing.T, brokers []string) shell {
	dir := t.TempDir()
	out, err := exec.CommandContext(t.Context(), "go", "build", "-o", dir, "../../../watermark/cmd/headgate").CombinedOutput()
	require.NoError(t, err, string(out))
	classpath, err := jvm.Classpath(t.Context(), pom)
	require.NoError(t, err)
	for name, class := range mainClasses {
		script := "#!/bin/sh\nexec '" + strings.Join(jvm.Command(classpath, class).Args, "' '") + `' "$@"` + "\n"
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(script), 0o700))
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "client.properties"), []byte("security.protocol=PLAINTEXT\n"), 0o600))
	return shell{dir, []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "BROKERS=" + strings.Join(brokers, ",")}}
}

// session runs commands in order, and fails the test if one is left out.
type session struct {
	shell

	t    *testing.T
	left []string
}

func (sh shell) session(t *testing.T, commands []string, env ...string) *session {
	s := &session{shell{sh.dir, slices.Concat(sh.env, env)}, t, commands}
	t.Cleanup(func() { assert.Empty(t, s.left, "these commands of the runbook have not run") })
	return s
}

// run runs the next command, which must have the part, and matches its output against a pattern.
func (s *session) run(part, prints string) {
	s.t.Helper()
	s.expect(s.t, s.next(part), prints)
}

// repeat is run for a command whose output may take a while to come true.
func (s *session) repeat(part, prints string) {
	s.t.Helper()
	line := s.next(part)
	require.EventuallyWithT(s.t, func(t *assert.CollectT) { s.expect(t, line, prints) }, patience, 5*tick)
}

func (s *session) next(part string) (line string) {
	s.t.Helper()
	require.NotEmpty(s.t, s.left, "the runbook has no command with %q", part)
	line, s.left = s.left[0], s.left[1:]
	require.Contains(s.t, line, part)
	return line
}

// expect judges by the output too, since some of Kafka's tools exit with 0 after an error.
func (s *session) expect(t require.TestingT, line, prints string) {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	command := exec.CommandContext(ctx, "sh", "-c", "exec "+line)
	command.Dir, command.Env = s.dir, s.env
	out, err := command.CombinedOutput()
	require.NoError(t, err, "%s\n%s", line, out)
	require.Regexp(t, prints, string(out), line)
}
