package loopback

import (
	"crypto/tls"
	"log"
	"net"
	"net/http"
	"sync"
	"time"
)

// Middleware stands between a server's clients and its handler.
type Middleware func(next http.Handler) http.Handler

// Server is an HTTPS server that keeps its address across Stop and Start.
type Server struct {
	// Addr is its ip:port.
	Addr string

	handler http.Handler
	cert    tls.Certificate
	log     *log.Logger

	mu          sync.Mutex
	intercepted http.Handler
	running     *http.Server
	listener    net.Listener
}

// Serve starts a server on host, with a certificate from ca.
func Serve(host *Host, ca *Authority, handler http.Handler, logger *log.Logger) (*Server, error) {
	certPEM, keyPEM, err := ca.Issue(host.IP)
	if err != nil {
		return nil, err
	}
	s := &Server{handler: handler, intercepted: handler, log: logger}
	if s.cert, err = tls.X509KeyPair(certPEM, keyPEM); err != nil {
		return nil, err
	}
	if s.Addr, err = host.Reserve(); err != nil {
		return nil, err
	}
	return s, s.Start()
}

// URL is https://ip:port.
func (s *Server) URL() string { return "https://" + s.Addr }

// Start listens again after Stop.
func (s *Server) Start() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	listener, err := Listen(s.Addr)
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler:           http.HandlerFunc(s.serve),
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{s.cert}},
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          s.log,
	}
	s.running, s.listener = server, listener
	go func() { _ = server.ServeTLS(listener, "", "") }()
	return nil
}

// Stop cuts every connection and refuses new ones.
func (s *Server) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.running.Close()
	// The server does not know its listener until its goroutine has run.
	_ = s.listener.Close()
}

// Intercept puts m in front of the handler, in place of any earlier one. Nil removes it.
func (s *Server) Intercept(m Middleware) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercepted = s.handler
	if m != nil {
		s.intercepted = m(s.handler)
	}
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	handler := s.intercepted
	s.mu.Unlock()
	handler.ServeHTTP(w, r)
}
