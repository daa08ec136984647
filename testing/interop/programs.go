package main

import (
	"context"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"

	"github.com/headgate/headgate/testing/support/jvm"
)

//go:embed programs
var sources embed.FS

// programs builds the dependencies that are not written in Go. Each function
// builds on its first call, and returns a class path or an executable.
type programs struct {
	clients, flink, librdkafka func() (string, error)
}

func newPrograms(ctx context.Context, dir string) (*programs, error) {
	if err := os.CopyFS(dir, sources); err != nil {
		return nil, err
	}
	dir = filepath.Join(dir, "programs")

	compile := func(compiler string, args ...string) error {
		cmd := exec.CommandContext(ctx, compiler, args...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", compiler, err, out)
		}
		return nil
	}
	java := func(name string, files ...string) func() (string, error) {
		return sync.OnceValues(func() (string, error) {
			pom, err := sources.ReadFile("programs/" + name + ".pom.xml")
			if err != nil {
				return "", err
			}
			jars, err := jvm.Classpath(ctx, pom)
			if err != nil {
				return "", err
			}
			classes := filepath.Join(dir, name)
			flags := []string{"-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", jars, "-d", classes, "Service.java"}
			return classes + string(filepath.ListSeparator) + jars, compile("javac", slices.Concat(flags, files)...)
		})
	}
	return &programs{
		clients: java("clients", "PollLoop.java", "StreamsApp.java"),
		flink:   java("flink", "FlinkJob.java"),
		librdkafka: sync.OnceValues(func() (string, error) {
			if err := compile("cc", "-Wall", "-o", "consumer", "consumer.c", "-lrdkafka"); err != nil {
				return "", fmt.Errorf("this needs a C compiler and librdkafka's headers (Debian: librdkafka-dev): %w", err)
			}
			return filepath.Join(dir, "consumer"), nil
		}),
	}, nil
}
