// Package headscaleapi stands in for the users, pre-auth keys and nodes of Headscale
// 0.29's HTTP API. Begin with New, and serve it as any http.Handler.
package headscaleapi

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// User is an account.
type User struct {
	ID   uint64 `json:"id,string"`
	Name string `json:"name"`
}

// Key is a pre-auth key.
type Key struct {
	ID         uint64    `json:"id,string"`
	User       User      `json:"user"`
	Key        string    `json:"key"`
	Reusable   bool      `json:"reusable"`
	Ephemeral  bool      `json:"ephemeral"`
	Expiration time.Time `json:"expiration"`
}

// Node is a machine that has logged in.
type Node struct {
	ID          uint64   `json:"id,string"`
	Name        string   `json:"name"`
	IPAddresses []string `json:"ipAddresses"`
	PreAuthKey  Key      `json:"preAuthKey"`
}

// Server is one Headscale.
type Server struct {
	// APIKey is the one that it accepts.
	APIKey string

	users []User
	mu    sync.Mutex
	keys  []Key
	nodes []Node
}

// New makes a server with these users and no pre-auth key.
func New(users ...string) *Server {
	s := &Server{APIKey: "hskey-api-" + rand.Text(), users: []User{}}
	for i, name := range users {
		s.users = append(s.users, User{ID: uint64(i + 1), Name: name})
	}
	return s
}

// Keys returns the pre-auth keys in full, oldest first.
func (s *Server) Keys() []Key {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.keys)
}

// ExpireKeys ends every pre-auth key now.
func (s *Server) ExpireKeys() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range s.keys {
		s.keys[i].Expiration = time.Now()
	}
}

// LogIn adds a node, as a client with that key would.
func (s *Server) LogIn(name, address string, key Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key.Key = key.Key[:shownLength] + "***"
	s.nodes = append(s.nodes, Node{uint64(len(s.nodes) + 1), name, []string{address}, key})
}

// Nodes returns the nodes, oldest first.
func (s *Server) Nodes() []Node {
	s.mu.Lock()
	defer s.mu.Unlock()
	return append([]Node{}, s.nodes...)
}

func (s *Server) deleteNode(w http.ResponseWriter, id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.nodes, func(node Node) bool { return strconv.FormatUint(node.ID, 10) == id })
	if i < 0 {
		fail(w, http.StatusNotFound, 5, "node not found")
		return
	}
	s.nodes = slices.Delete(s.nodes, i, i+1)
	answer(w, http.StatusOK, struct{}{})
}

// shownLength covers "hskey-auth-", the public part of a key, and a hyphen.
const shownLength = len("hskey-auth-") + 12 + 1

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "Bearer "+s.APIKey {
		http.Error(w, "Unauthorized", http.StatusUnauthorized)
		return
	}
	call := r.Method + " " + r.URL.Path
	if id, found := strings.CutPrefix(call, "DELETE /api/v1/node/"); found {
		s.deleteNode(w, id)
		return
	}
	switch call {
	case "GET /api/v1/node":
		answer(w, http.StatusOK, map[string]any{"nodes": s.Nodes()})
	case "GET /api/v1/user":
		answer(w, http.StatusOK, map[string]any{"users": s.users})
	case "GET /api/v1/preauthkey":
		keys := append([]Key{}, s.Keys()...)
		for i := range keys {
			keys[i].Key = keys[i].Key[:shownLength] + "***"
		}
		answer(w, http.StatusOK, map[string]any{"preAuthKeys": keys})
	case "POST /api/v1/preauthkey":
		s.createKey(w, r)
	case "POST /api/v1/preauthkey/expire":
		s.expireKey(w, r)
	default:
		fail(w, http.StatusNotFound, 5, "Not Found")
	}
}

func (s *Server) createKey(w http.ResponseWriter, r *http.Request) {
	var asked struct {
		User                json.Number
		Reusable, Ephemeral bool
		Expiration          time.Time
	}
	if err := json.NewDecoder(r.Body).Decode(&asked); err != nil {
		fail(w, http.StatusBadRequest, 3, err.Error())
		return
	}
	i := slices.IndexFunc(s.users, func(user User) bool { return strconv.FormatUint(user.ID, 10) == asked.User.String() })
	if i < 0 {
		fail(w, http.StatusInternalServerError, 2, "user not found")
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	key := Key{uint64(len(s.keys) + 1), s.users[i], "hskey-auth-" + rand.Text()[:12] + "-" + rand.Text(), asked.Reusable, asked.Ephemeral, asked.Expiration}
	s.keys = append(s.keys, key)
	answer(w, http.StatusOK, map[string]any{"preAuthKey": key})
}

func (s *Server) expireKey(w http.ResponseWriter, r *http.Request) {
	var asked struct{ ID json.Number }
	if err := json.NewDecoder(r.Body).Decode(&asked); err != nil {
		fail(w, http.StatusBadRequest, 3, err.Error())
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, key := range s.keys {
		if strconv.FormatUint(key.ID, 10) == asked.ID.String() {
			s.keys[i].Expiration = time.Now()
		}
	}
	answer(w, http.StatusOK, struct{}{})
}

// fail answers as grpc-gateway does, with a gRPC status code.
func fail(w http.ResponseWriter, status, code int, message string) {
	answer(w, status, map[string]any{"code": code, "message": message, "details": []any{}})
}

func answer(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The client has gone.
}
