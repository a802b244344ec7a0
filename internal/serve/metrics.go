package serve

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/tenant"
)

// metrics are labelled only with the operator's words and our own, so that no client can multiply them.
type metrics struct {
	most                        int
	census                      func() map[string]fleet.Census
	handler                     http.Handler
	requests, endings           *prometheus.CounterVec
	creating, answering         *prometheus.HistogramVec
	sandboxes, stored, capacity *prometheus.Desc
}

func newMetrics(most int, census func() map[string]fleet.Census) *metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, labels ...string) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.001, 4, 9)}, labels)
	}
	m := &metrics{
		most: most, census: census,
		requests:  counter("paddock_requests_total", "Requests that have been answered.", "key", "route", "status"),
		endings:   counter("paddock_sandboxes_ended_total", "Sandboxes that have ended.", "key", "cause"),
		creating:  histogram("paddock_sandbox_create_seconds", "Time to give a client a sandbox.", "key", "start"),
		answering: histogram("paddock_request_seconds", "Time from a request to the end of its reply.", "route"),
		sandboxes: prometheus.NewDesc("paddock_sandboxes", "Sandboxes now.", []string{"key", "state"}, nil),
		stored:    prometheus.NewDesc("paddock_stored_bytes", "Size of templates, snapshots, uploads and paused sandboxes.", []string{"key"}, nil),
		capacity:  prometheus.NewDesc("paddock_capacity", "How many sandboxes can be alive at once.", nil, nil),
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(m, m.requests, m.endings, m.creating, m.answering, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
	return m
}

func (m *metrics) Describe(to chan<- *prometheus.Desc) {
	to <- m.sandboxes
	to <- m.stored
	to <- m.capacity
}

func (m *metrics) Collect(to chan<- prometheus.Metric) {
	gauge := func(what *prometheus.Desc, value int64, labels ...string) {
		to <- prometheus.MustNewConstMetric(what, prometheus.GaugeValue, float64(value), labels...)
	}
	if m.most > 0 {
		gauge(m.capacity, int64(m.most))
	}
	for name, census := range m.census() {
		gauge(m.stored, census.Stored, name)
		for state, count := range map[string]int{"running": census.Running, "paused": census.Paused, "warm": census.Warm} {
			gauge(m.sandboxes, int64(count), name, state)
		}
	}
}

func (m *metrics) created(key string, warm bool, took time.Duration) {
	m.creating.WithLabelValues(key, map[bool]string{true: "warm", false: "cold"}[warm]).Observe(took.Seconds())
}

func (m *metrics) ended(key, cause string) { m.endings.WithLabelValues(key, cause).Inc() }

func (m *metrics) served(reply *recorder, took time.Duration) {
	route := cmp.Or(reply.route, "unknown")
	// For a redirect, the router gives the client's own path.
	if status := reply.status.Load(); status >= http.StatusMultipleChoices && status < http.StatusBadRequest && route != "port" {
		route = "unknown"
	}
	m.requests.WithLabelValues(reply.key, route, strconv.Itoa(cmp.Or(int(reply.status.Load()), http.StatusOK))).Inc()
	m.answering.WithLabelValues(route).Observe(took.Seconds())
}

// serve is for the operator only, since the metrics name every tenant.
func (m *metrics) serve(c call) error {
	if c.account.Key().Name != tenant.First {
		return fleet.Refuse(http.StatusForbidden, "only the server's first key can read its metrics")
	}
	m.handler.ServeHTTP(c.w, c.Request)
	return nil
}
