// Package jvm resolves jars with Maven and builds the commands that run them.
package jvm

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

const copyDependencies = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"

// Classpath returns a class path with every dependency of a Maven project. The
// jars are kept in the user's cache directory, so mvn runs once for each pom.
func Classpath(ctx context.Context, pom []byte) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(pom)
	dir := filepath.Join(cache, "headgate", fmt.Sprintf("jars-%x", sum[:8]))
	if !exists(dir) {
		if err := resolve(ctx, pom, dir); err != nil {
			return "", err
		}
	}
	return filepath.Join(dir, "*"), nil
}

// resolve fills dir in one rename, so that no other process sees half of it.
func resolve(ctx context.Context, pom []byte, dir string) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o750); err != nil {
		return err
	}
	project, err := os.MkdirTemp(filepath.Dir(dir), "resolving-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(project) }()
	if err := os.WriteFile(filepath.Join(project, "pom.xml"), pom, 0o600); err != nil {
		return err
	}

	mvn := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", copyDependencies, "-DoutputDirectory=jars")
	mvn.Dir = project
	if out, err := mvn.CombinedOutput(); err != nil {
		return fmt.Errorf("resolving jars with Maven: %w\n%s", err, out)
	}
	if err := os.Rename(filepath.Join(project, "jars"), dir); err != nil && !exists(dir) {
		return err
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Command returns a java command that is tuned to start quickly, stay small and
// log only warnings. The arguments are further JVM flags, which override those
// defaults, then the main class and its own arguments.
func Command(classpath string, args ...string) *exec.Cmd {
	return exec.Command("java", slices.Concat([]string{
		"-Xms128m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-XX:+ExitOnOutOfMemoryError", "-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote",
		"-Djava.net.preferIPv4Stack=true",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-Dorg.slf4j.simpleLogger.showDateTime=true", "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
		"-cp", classpath,
	}, args)...)
}
