// Package s3server is the lab's store for backups: gofakes3 with one bucket on
// disk, a login, and faults that a test can switch on. Begin with Serve.
package s3server

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/pilotlight-sh/pilotlight/internal/lab/loopback"
)

const bucket = "backups"

// Server is an S3 server. It stops, starts and is intercepted as any loopback.Server.
type Server struct {
	*loopback.Server
	// Repository is the bucket as restic addresses it. A path after it names another repository.
	Repository string
	// Dir holds the bucket's objects, each as a file.
	Dir string

	s3            http.Handler
	keyID, secret string
	full          atomic.Bool
	rate          atomic.Int64

	mu     sync.Mutex
	writes []string
}

// Serve starts a server with an empty bucket, which it keeps under dir.
func Serve(dir string, host *loopback.Host, ca *loopback.Authority, logger *log.Logger) (_ *Server, err error) {
	store := disk{Backend: s3mem.New(), objects: filepath.Join(dir, bucket), uploads: dir}
	if err := errors.Join(os.MkdirAll(store.objects, 0o700), store.CreateBucket(bucket)); err != nil {
		return nil, err
	}
	s := &Server{Dir: store.objects, keyID: rand.Text()[:20], secret: rand.Text()}
	s.s3 = gofakes3.New(store, gofakes3.WithLogger(gofakes3.StdLog(logger, gofakes3.LogErr))).Server()
	if s.Server, err = loopback.Serve(host, ca, http.HandlerFunc(s.serve), logger); err != nil {
		return nil, err
	}
	s.Repository = "s3:" + s.URL() + "/" + bucket
	return s, nil
}

// Login returns the variables that restic needs, each as NAME=value.
func (s *Server) Login() []string {
	return []string{"AWS_ACCESS_KEY_ID=" + s.keyID, "AWS_SECRET_ACCESS_KEY=" + s.secret}
}

// Writes returns each request so far that asked for a change, as "PUT /backups/config", the refused ones too.
func (s *Server) Writes() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.writes)
}

// SetFull has the server refuse uploads as a MinIO with a full disk does, or take them again.
func (s *Server) SetFull(full bool) { s.full.Store(full) }

// SetRate limits each upload and download to so many bytes a second. Zero lifts the limit.
func (s *Server) SetRate(bytesPerSecond int64) { s.rate.Store(bytesPerSecond) }

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		s.mu.Lock()
		s.writes = append(s.writes, r.Method+" "+r.URL.Path)
		s.mu.Unlock()
	}
	name, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	switch code, message := s.checkLogin(r); {
	case code != "":
		refuse(w, http.StatusForbidden, code, message)
	case name != bucket && r.Method == http.MethodPut:
		refuse(w, http.StatusForbidden, "AccessDenied", "Access Denied")
	case s.full.Load() && r.Method == http.MethodPut:
		refuse(w, http.StatusInsufficientStorage, "XMinioStorageFull", "Storage backend has reached its minimum free drive threshold. Please delete a few objects to proceed.")
	default:
		r.Body = body{slowReader{r.Body, s}, r.Body}
		s.s3.ServeHTTP(slowWriter{w, s}, r)
	}
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	w.Header().Set("Content-Type", "application/xml")
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", code, message)
}

// pace takes as long as so many bytes would at the server's rate.
func (s *Server) pace(bytes int) {
	if rate := s.rate.Load(); rate > 0 {
		time.Sleep(time.Duration(bytes) * time.Second / time.Duration(rate))
	}
}

type slowReader struct {
	io.Reader
	server *Server
}

func (r slowReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.server.pace(n)
	return n, err
}

type slowWriter struct {
	http.ResponseWriter
	server *Server
}

func (w slowWriter) Write(p []byte) (int, error) {
	w.server.pace(len(p))
	return w.ResponseWriter.Write(p)
}
