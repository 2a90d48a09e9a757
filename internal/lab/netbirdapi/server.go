// Package netbirdapi stands in for NetBird's management API, as its OpenAPI
// description has it: tokens and roles, errors, the rate limit, and an account's
// groups, DNS zones, policies, networks, setup keys and peers. It records what it
// is asked. Begin with Serve, or with New for a handler alone.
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
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/lab/loopback"
)

// Role is the role of the service user that a token belongs to.
type Role string

// An Admin may change the account, an Auditor may read it, and a User sees only itself.
const (
	Admin   Role = "admin"
	Auditor Role = "auditor"
	User    Role = "user"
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

	// mu is held while a request is served.
	mu        sync.Mutex
	tokens    map[string]*token
	requests  []Request
	throttled int
	account
}

type token struct {
	ID       string    `json:"id"`
	Name     string    `json:"name"`
	Expires  time.Time `json:"expiration_date"`
	LastUsed time.Time `json:"last_used,omitzero"`
	role     Role
}

// New makes an account that has only the group All, as a new one does.
func New() *Server {
	s := &Server{routes: http.NewServeMux(), tokens: map[string]*token{}}
	s.Token = s.NewToken(Admin)
	s.AddGroup("All")
	s.routes.HandleFunc("GET /api/users", s.listUsers)
	s.routes.HandleFunc("GET /api/users/{user}/tokens", s.listTokens)
	s.routeAccount()
	s.routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		fail(w, http.StatusNotFound, "not found")
	})
	return s
}

// Serve starts the API on host. The caller stops it.
func Serve(host *loopback.Host, ca *loopback.Authority, logger *log.Logger) (s *Server, err error) {
	s = New()
	s.Server, err = loopback.Serve(host, ca, s.Handler(), logger)
	return s, err
}

// Handler serves the API.
func (s *Server) Handler() http.Handler { return http.HandlerFunc(s.authenticate) }

// NewToken makes a personal access token that lasts a year. The tokens of one
// role belong to one service user.
func (s *Server) NewToken(role Role) string {
	value := tokenFor((rand.Text() + rand.Text())[:30])
	s.AddToken(value, role)
	return value
}

// AddToken is NewToken for a value that a fixture holds.
func (s *Server) AddToken(value string, role Role) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tokens[value] = &token{ID: s.newID(), Name: "cluster", Expires: time.Now().AddDate(1, 0, 0), role: role}
}

// ExpireAt sets the time from which a token answers 401.
func (s *Server) ExpireAt(token string, at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tokens[token].Expires = at
}

// Revoke makes a token answer 401, as an expired one does.
func (s *Server) Revoke(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.tokens, token)
}

// Throttle makes the next requests answer 429.
func (s *Server) Throttle(requests int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.throttled = requests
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

func (s *Server) roleOf(r *http.Request) Role { return s.tokens[tokenOf(r)].role }

func (s *Server) authenticate(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, Request{Method: r.Method, Path: r.URL.Path, Token: tokenOf(r)})
	switch token := s.tokens[tokenOf(r)]; {
	case s.throttled > 0:
		s.throttled--
		fail(w, http.StatusTooManyRequests, "rate limit exceeded")
	case token == nil || time.Now().After(token.Expires):
		fail(w, http.StatusUnauthorized, "token invalid")
	case token.role != Admin && r.Method != http.MethodGet, token.role == User && r.URL.Path != "/api/users":
		fail(w, http.StatusForbidden, "permission denied")
	default:
		token.LastUsed = time.Now()
		s.routes.ServeHTTP(w, r)
	}
}

// listTokens shows a user its own tokens, without their values.
func (s *Server) listTokens(w http.ResponseWriter, r *http.Request) {
	if r.PathValue("user") != "service-"+string(s.roleOf(r)) {
		fail(w, http.StatusForbidden, "permission denied")
		return
	}
	var own []*token
	for _, token := range s.tokens {
		if token.role == s.roleOf(r) {
			own = append(own, token)
		}
	}
	reply(w, http.StatusOK, own)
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
