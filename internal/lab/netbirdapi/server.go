// Package netbirdapi stands in for NetBird's management API: its tokens, its
// errors and GET /api/users. It records what it is asked. Begin with Serve.
package netbirdapi

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"log"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/pilotlight-sh/pilotlight/internal/lab/loopback"
)

// Role is the role of the service user that a token belongs to.
type Role string

// An Admin may change the account; a User may create nothing.
const (
	Admin Role = "admin"
	User  Role = "user"
)

// Request is one call that the server received.
type Request struct {
	Method, Path, Token string
}

// Server is the management API of one account.
type Server struct {
	*loopback.Server
	// Token belongs to an admin.
	Token string

	routes *http.ServeMux

	mu       sync.Mutex
	roles    map[string]Role
	requests []Request
}

// Serve starts the API on host. The caller stops it.
func Serve(host *loopback.Host, ca *loopback.Authority, logger *log.Logger) (*Server, error) {
	s := &Server{routes: http.NewServeMux(), roles: map[string]Role{}}
	s.Token = s.NewToken(Admin)
	s.routes.HandleFunc("GET /api/users", s.listUsers)
	s.routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		fail(w, http.StatusNotFound, "not found")
	})
	var err error
	s.Server, err = loopback.Serve(host, ca, http.HandlerFunc(s.authenticate), logger)
	return s, err
}

// NewToken makes a personal access token that the server accepts.
func (s *Server) NewToken(role Role) string {
	token := tokenFor((rand.Text() + rand.Text())[:30])
	s.mu.Lock()
	defer s.mu.Unlock()
	s.roles[token] = role
	return token
}

// Revoke makes a token answer 401, as an expired one does.
func (s *Server) Revoke(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.roles, token)
}

// Requests returns the calls so far, oldest first, the rejected ones too.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// tokenFor wraps a secret in the prefix and its CRC-32 as six base 62 digits.
func tokenFor(secret string) string {
	const digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	checksum := make([]byte, 6)
	for i, sum := 5, crc32.ChecksumIEEE([]byte(secret)); i >= 0; i, sum = i-1, sum/62 {
		checksum[i] = digits[sum%62]
	}
	return fmt.Sprintf("nbp_%s%s", secret, checksum)
}

func tokenOf(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Token") && !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return token
}

func (s *Server) roleOf(r *http.Request) Role {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.roles[tokenOf(r)]
}

func (s *Server) authenticate(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.requests = append(s.requests, Request{Method: r.Method, Path: r.URL.Path, Token: tokenOf(r)})
	s.mu.Unlock()
	if s.roleOf(r) == "" {
		fail(w, http.StatusUnauthorized, "token invalid")
		return
	}
	s.routes.ServeHTTP(w, r)
}

type user struct {
	ID            string   `json:"id"`
	Email         string   `json:"email"`
	Name          string   `json:"name"`
	Role          Role     `json:"role"`
	Status        string   `json:"status"`
	AutoGroups    []string `json:"auto_groups"`
	IsCurrent     bool     `json:"is_current"`
	IsServiceUser bool     `json:"is_service_user"`
	IsBlocked     bool     `json:"is_blocked"`
}

// listUsers shows an admin the whole account, and any other role only itself.
func (s *Server) listUsers(w http.ResponseWriter, r *http.Request) {
	role := s.roleOf(r)
	var users []user
	if role == Admin {
		users = append(users, user{
			ID: "owner", Email: "owner@example.com", Name: "Test Owner", Role: "owner", Status: "active", AutoGroups: []string{},
		})
	}
	reply(w, http.StatusOK, append(users, user{
		ID: "service-" + string(role), Name: "cluster", Role: role, Status: "active", AutoGroups: []string{},
		IsCurrent: true, IsServiceUser: true,
	}))
}

func fail(w http.ResponseWriter, status int, message string) {
	reply(w, status, struct {
		Message string `json:"message"`
		Code    int    `json:"code"`
	}{message, status})
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json; charset=UTF-8")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}
