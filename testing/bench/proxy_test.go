package main

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAProxyAddsItsRoundTripAndKeepsTheOrder(t *testing.T) {
	echo, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = echo.Close() }()
	go func() {
		if conn, err := echo.Accept(); err == nil {
			_, _ = io.Copy(conn, conn)
			_ = conn.Close()
		}
	}()
	d := newDistance(anotherRegion, sleepExactly)
	defer d.close()
	addr, err := d.proxy(echo.Addr().String())
	require.NoError(t, err)
	conn, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	defer func() { _ = conn.Close() }()

	var lastSent time.Time
	for _, word := range []string{"one ", "two ", "three"} {
		time.Sleep(5 * ms)
		lastSent = time.Now()
		_, err := io.WriteString(conn, word)
		require.NoError(t, err)
	}
	back := make([]byte, len("one two three"))
	_, err = io.ReadFull(conn, back)
	require.NoError(t, err)
	assert.Equal(t, "one two three", string(back))
	assert.GreaterOrEqual(t, time.Since(lastSent), anotherRegion)
}
