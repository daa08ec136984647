package harness

import (
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/middleware/headgateprom"
)

// serve starts a server for the gates' status page, their metrics and new payments.
func serve(address string, payments http.Handler, gates ...*headgate.Gate) (*http.Server, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(headgateprom.NewCollector(gates...))

	mux := http.NewServeMux()
	mux.Handle("/{$}", headgate.StatusHandler(gates...))
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("POST /payments", payments)

	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("-listen: %w", err)
	}
	server := &http.Server{Addr: listener.Addr().String(), Handler: mux, ReadHeaderTimeout: 5 * time.Second}
	go func() { _ = server.Serve(listener) }() // It returns at Close.
	return server, nil
}
