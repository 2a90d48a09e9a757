package gitserver

import (
	"bytes"
	"io"
	"net/http"
	"net/http/cgi"
	"strings"
)

func (s *Server) handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, service := splitRequest(r.URL.Path)
		repo := s.find(name)
		writes := service == "/git-receive-pack" || r.URL.Query().Get("service") == "git-receive-pack"
		status := s.authorize(r, repo, writes)
		s.log.Printf("%s %s: %d", r.Method, r.URL.RequestURI(), status)
		if status == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
		}
		if status != http.StatusOK {
			http.Error(w, http.StatusText(status), status)
			return
		}
		s.backend(w, r, repo, service)
	})
}

// splitRequest parts a URL path into a repository and the smart protocol's endpoint.
func splitRequest(path string) (repo, service string) {
	for _, service := range []string{"/info/refs", "/git-upload-pack", "/git-receive-pack"} {
		if repo, ok := strings.CutSuffix(path, service); ok {
			return repo, service
		}
	}
	return "", ""
}

// authorize answers as the big hosts do: a stranger cannot tell a private
// repository from a missing one, and a bad token is rejected even where none is needed.
func (s *Server) authorize(r *http.Request, repo *Repo, writes bool) int {
	header := r.Header.Get("Authorization")
	_, token, basic := r.BasicAuth()
	if !basic {
		token = strings.TrimPrefix(header, "Bearer ")
	}
	s.mu.Lock()
	access := s.tokens[token]
	s.mu.Unlock()
	switch {
	case header == "" && !writes && repo != nil && repo.public.Load():
		return http.StatusOK
	case access == None:
		return http.StatusUnauthorized
	case repo == nil:
		return http.StatusNotFound
	case writes && access != ReadWrite:
		return http.StatusForbidden
	}
	return http.StatusOK
}

func (s *Server) backend(w http.ResponseWriter, r *http.Request, repo *Repo, service string) {
	// CGI cannot take a chunked body, which is how packs arrive.
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	r = r.Clone(r.Context())
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	r.URL.Path = service
	backend := &cgi.Handler{
		Path:   s.git,
		Args:   []string{"http-backend"},
		Dir:    repo.Dir,
		Env:    append(gitEnv(), "GIT_PROJECT_ROOT="+repo.Dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=git"),
		Logger: s.log,
		Stderr: s.log.Writer(),
	}
	backend.ServeHTTP(w, r)
}
