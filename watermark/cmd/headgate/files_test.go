//go:build unix

package main

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// newPipe makes a named pipe in a folder. Nobody writes to it.
func newPipe(t *testing.T, folder string) string {
	path := filepath.Join(folder, "pipe")
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	return path
}

func TestNoFileHangsOrExhaustsTheCommand(t *testing.T) {
	t.Parallel()
	b := newTokenBroker(t)
	aws := startFakeAWS(t)
	pipe := newPipe(t, t.TempDir())
	large := writeFile(t, "")
	require.NoError(t, os.Truncate(large, 50<<20))
	hollow := writeFile(t, `{"topics": [{"topic": "payments", "partitions": [{}`+strings.Repeat(",{}", 1000)+`]}]}`)
	wait := func(flags string) *process { return startWith(t, nil, b.args("wait payments%:graph% "+flags)...) }

	const slow = "limit of 5s"
	for p, cause := range map[*process]string{
		wait("--command-config " + pipe):                                         slow,
		wait("--since " + pipe):                                                  slow,
		wait("--since " + large):                                                 "limit of 20 MB",
		wait("--since " + hollow):                                                "it is not what `headgate status --json` prints",
		b.check("security.protocol=SSL\nssl.ca.location=" + pipe):                slow,
		b.check(iamLogin+";", aws.with("AWS_CONFIG_FILE="+pipe)...):              "is not a plain file",
		b.check(iamLogin+";", aws.with("AWS_SHARED_CREDENTIALS_FILE="+large)...): "limit of 10 MB",
	} {
		assert.Contains(t, p.fails(), cause)
	}
	b.logIn(iamLogin+";", aws.with("AWS_CONFIG_FILE="+os.DevNull)...)
}

func TestAPipeAmongTheCAsIsLeftOut(t *testing.T) {
	t.Parallel()
	b := newTokenBroker(t)
	server := startTokenServer(t, httptest.NewTLSServer)
	folder := filepath.Dir(writeCertificate(t, server.Certificate().Raw))
	newPipe(t, folder)
	b.logIn(server.kcat("kafka") + "https.ca.location=" + folder)
}

// A shell gives such a pipe for --command-config <(...), which keeps a password off the disk.
func TestAConfigMayComeThroughAPipe(t *testing.T) {
	t.Parallel()
	r := newFixture(t)
	r.topic("payments", 1)
	p := newProcess(t, "status", "payments"+r.suffix+":graph", "--command-config", "/dev/stdin")
	p.Stdin = strings.NewReader("bootstrap.servers=" + r.Brokers()[0])
	require.NoError(t, p.Start())
	assert.Contains(t, p.exits(0), "1 partition")
}
