package metrics

import (
	"fmt"
	"net/http"
	"net/http/pprof"
	"strings"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Handler serves /metrics, /healthz, /readyz and, if asked, /debug/pprof/.
func (r *Registry) Handler(profiling bool) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(r.registry, promhttp.HandlerOpts{}))
	// Restarting the process cures no outage and would stop the other
	// pipelines, so health does not depend on them.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", r.serveReadiness)
	if profiling {
		mux.HandleFunc("GET /debug/pprof/", pprof.Index)
		mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	}
	return mux
}

func (r *Registry) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	pipelines := r.current()
	var waiting []string
	for _, p := range pipelines {
		if !p.ready.Load() {
			waiting = append(waiting, p.name)
		}
	}
	switch {
	case len(pipelines) == 0:
		http.Error(w, "no pipeline is running", http.StatusServiceUnavailable)
	case len(waiting) > 0:
		http.Error(w, "not ready: "+strings.Join(waiting, ", "), http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, "ok")
	}
}
