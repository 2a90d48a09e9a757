package podrunner

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"
)

// output is what one run of a container has printed. A copy goes to a file.
type output struct {
	file string

	mu      sync.Mutex
	lines   []line
	streams []*stream
	ended   bool
	// grown is closed and replaced at each change.
	grown chan struct{}
}

type line struct {
	at   time.Time
	text string
}

// stream is standard output or standard error. Their lines take turns, but never mix.
type stream struct {
	output  *output
	partial []byte
}

func newOutput(file string) *output { return &output{file: file, grown: make(chan struct{})} }

func (p *pod) logFile() string { return filepath.Join(p.runner.LogDir, p.Namespace+"_"+p.Name+".log") }

func (o *output) stream() io.Writer {
	s := &stream{output: o}
	o.streams = append(o.streams, s)
	return s
}

func (s *stream) Write(p []byte) (int, error) {
	s.output.mu.Lock()
	defer s.output.mu.Unlock()
	s.partial = append(s.partial, p...)
	if whole := bytes.LastIndexByte(s.partial, '\n') + 1; whole > 0 {
		s.output.add(s.partial[:whole])
		s.partial = s.partial[whole:]
	}
	return len(p), nil
}

func (o *output) add(text []byte) {
	for each := range bytes.Lines(text) {
		o.lines = append(o.lines, line{time.Now(), string(each)})
	}
	close(o.grown)
	o.grown = make(chan struct{})
	if file, err := os.OpenFile(o.file, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600); err == nil {
		_, _ = file.Write(text)
		_ = file.Close()
	}
}

func (o *output) end() {
	o.mu.Lock()
	defer o.mu.Unlock()
	var rest []byte
	for _, s := range o.streams {
		rest, s.partial = append(rest, s.partial...), nil
	}
	o.ended = true
	o.add(rest)
}

// from returns the lines after the first n, whether they are the last, and what is closed when that changes.
func (o *output) from(n int) (lines []line, ended bool, grown <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.lines[n:], o.ended, o.grown
}

// serveLogs answers the one request that the API server has for a kubelet here.
func (r *Runner) serveLogs(listener net.Listener) *http.Server {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", r.sendLog)
	server := &http.Server{
		Handler:           routes,
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{r.certificate}},
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          slog.NewLogLogger(r.Log.Handler(), slog.LevelInfo),
	}
	go func() { _ = server.ServeTLS(listener, "", "") }()
	return server
}

func (r *Runner) sendLog(w http.ResponseWriter, request *http.Request) {
	p, query := r.podNamed(request.PathValue("namespace"), request.PathValue("pod")), request.URL.Query()
	if p == nil {
		http.NotFound(w, request)
		return
	}
	out, err := p.outputOf(request.PathValue("container"), query.Has("previous"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/plain")
	sent := 0
	if last, err := strconv.Atoi(query.Get("tailLines")); err == nil {
		lines, _, _ := out.from(0)
		sent = max(0, len(lines)-last)
	}
	for {
		lines, ended, grown := out.from(sent)
		sent += len(lines)
		for _, each := range lines {
			if query.Has("timestamps") {
				each.text = each.at.UTC().Format(time.RFC3339Nano) + " " + each.text
			}
			_, _ = io.WriteString(w, each.text)
		}
		if http.NewResponseController(w).Flush() != nil || ended || !query.Has("follow") {
			return
		}
		select {
		case <-grown:
		case <-request.Context().Done():
			return
		}
	}
}

func (p *pod) outputOf(name string, previous bool) (*output, error) {
	if !p.isReal() {
		text, _ := os.ReadFile(p.logFile()) // Only one of the lab's programs has written any.
		out := newOutput(os.DevNull)
		out.add(text)
		out.end()
		return out, nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.containers, func(c *container) bool { return c.Name == name })
	switch {
	case i < 0 || p.containers[i].output == nil:
		return nil, fmt.Errorf("container %q in pod %q is waiting to start: ContainerCreating", name, p.Name)
	case !previous || p.containers[i].status.State.Waiting != nil:
		return p.containers[i].output, nil
	case p.containers[i].previous == nil:
		return nil, fmt.Errorf("previous terminated container %q in pod %q not found", name, p.Name)
	}
	return p.containers[i].previous, nil
}
