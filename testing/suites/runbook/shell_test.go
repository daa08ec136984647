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

	"github.com/headgate/headgate/testing/support/jvm"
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
	"kafka-streams-groups.sh":  "org.apache.kafka.tools.streams.StreamsGroupCommand",
	"kafka-topics.sh":          "org.apache.kafka.tools.TopicCommand",
	"kafka-transactions.sh":    "org.apache.kafka.tools.TransactionsCommand",
}

// commands returns every line of the pages' shell blocks, by the heading of its section.
func commands(t *testing.T, pages ...string) map[string][]string {
	lines := map[string][]string{}
	for _, page := range pages {
		for section := range strings.SplitSeq(read(t, "../../../"+page), "\n## ") {
			heading, _, _ := strings.Cut(section, "\n")
			for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)\n *```").FindAllStringSubmatch(section, -1) {
				lines[heading] = append(lines[heading], strings.Split(strings.ReplaceAll(block[1], "\\\n", ""), "\n")...)
			}
		}
	}
	return lines
}

// setUp is the section whose lines come before each command.
const setUp = "Set up your shell"

// shell has headgate and Kafka's scripts on its path.
type shell struct {
	dir      string
	env      []string
	sections map[string][]string
	visited  map[string]bool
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
	env := []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "BROKERS=" + strings.Join(brokers, ",")}
	return shell{dir, env, commands(t, "docs/outage.md", "docs/runbook.md"), map[string]bool{setUp: true}}
}

// session runs the commands of a section in order, and fails the test if one is left out.
type session struct {
	shell

	t    *testing.T
	left []string
}

func (sh shell) session(t *testing.T, section string, env ...string) *session {
	sh.env = slices.Concat(sh.env, env)
	s := &session{sh, t, sh.sections[section]}
	sh.visited[section] = true
	t.Cleanup(func() { assert.Empty(t, s.left, "these commands of the runbook have not run") })
	return s
}

// run runs the next command, which must have the part, and matches its output against a pattern.
func (s *session) run(part, prints string) {
	s.t.Helper()
	s.expect(s.next(part), 0, prints)
}

// fail is run for a command that must exit with 1.
func (s *session) fail(part, prints string) {
	s.t.Helper()
	s.expect(s.next(part), 1, prints)
}

func (s *session) next(part string) (line string) {
	s.t.Helper()
	require.NotEmpty(s.t, s.left, "the runbook has no command with %q", part)
	line, s.left = s.left[0], s.left[1:]
	require.Contains(s.t, line, part)
	return line
}

// expect judges by the output too, since some of Kafka's tools exit with 0 after an error.
func (s *session) expect(line string, exitCode int, prints string) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	command := exec.CommandContext(ctx, "sh", "-c", strings.Join(s.sections[setUp], "\n")+"\nexec "+line)
	command.Dir, command.Env = s.dir, s.env
	out, err := command.CombinedOutput()
	require.Equal(s.t, exitCode, command.ProcessState.ExitCode(), "%s\n%v\n%s", line, err, out)
	require.Regexp(s.t, prints, string(out), line)
}
