package apache

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/headgate/headgate/testing/support/child"
	"github.com/headgate/headgate/testing/support/jvm"
)

const clusterID = "aGVhZGdhdGUtdGVzdGluZw"

// server is one Kafka process, and the directory that outlives it.
type server struct {
	name       string
	dir        string
	classpath  string
	jvmFlags   []string
	properties map[string]string
	process    *child.Process // nil unless it is meant to be running
}

func (s *server) propertiesPath() string { return filepath.Join(s.dir, "server.properties") }

func (s *server) java(args ...string) *exec.Cmd {
	temporary := "-Djava.io.tmpdir=" + s.dir // Snappy unpacks a library there, which a killed JVM leaves behind.
	return jvm.Command(s.classpath, slices.Concat([]string{temporary}, s.jvmFlags, args)...)
}

// format writes the server's properties and prepares its storage.
func (s *server) format(ctx context.Context) error {
	if err := os.Mkdir(s.dir, 0o700); err != nil {
		return err
	}
	escape := strings.NewReplacer(`\`, `\\`, "\n", `\n`)
	var file strings.Builder
	for key, value := range s.properties {
		fmt.Fprintf(&file, "%s=%s\n", key, escape.Replace(value))
	}
	if err := os.WriteFile(s.propertiesPath(), []byte(file.String()), 0o600); err != nil {
		return err
	}
	if s.properties["process.roles"] == "broker" {
		return s.writeIdentity()
	}
	tool := s.java("kafka.tools.StorageTool", "format", "--cluster-id", clusterID, "--config", s.propertiesPath())
	if out, err := tool.CombinedOutput(); err != nil {
		return fmt.Errorf("formatting the storage of %s: %w\n%s", s.name, err, out)
	}
	return ctx.Err()
}

// writeIdentity writes all the storage that a broker needs if it is no controller.
// That saves a JVM for Kafka's storage tool.
func (s *server) writeIdentity() error {
	data := s.properties["log.dirs"]
	if err := os.MkdirAll(data, 0o700); err != nil {
		return err
	}
	identity := fmt.Sprintf("version=1\ncluster.id=%s\nnode.id=%s\n", clusterID, s.properties["node.id"])
	return os.WriteFile(filepath.Join(data, "meta.properties"), []byte(identity), 0o600)
}

func (s *server) start() (err error) {
	if s.process != nil {
		return fmt.Errorf("%s is already running", s.name)
	}
	s.process, err = child.Start(s.java("kafka.Kafka", s.propertiesPath()), filepath.Join(s.dir, "server.log"))
	return err
}

func (s *server) signal(signal syscall.Signal) error {
	if s.process == nil {
		return fmt.Errorf("%s is not running", s.name)
	}
	return s.process.Signal(signal)
}

func (s *server) kill() {
	if s.process != nil {
		s.process.Kill()
		s.process = nil
	}
}

func (s *server) stop(ctx context.Context) error {
	if s.process == nil {
		return nil
	}
	defer s.kill()
	_ = s.signal(syscall.SIGCONT) // A frozen process would not see SIGTERM.
	if err := s.process.Stop(ctx); err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return nil
}

// alive returns an error, with the end of the log, if the server is not running.
func (s *server) alive() error {
	if s.process == nil {
		return fmt.Errorf("%s is not running", s.name)
	}
	select {
	case <-s.process.Exited():
		return fmt.Errorf("%s ended: %s", s.name, s.process.Report())
	default:
		return nil
	}
}
