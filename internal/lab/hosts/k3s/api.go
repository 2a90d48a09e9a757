package k3s

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"

	"github.com/pilotlight-sh/pilotlight/internal/lab/kubeapi"
	"github.com/pilotlight-sh/pilotlight/internal/lab/loopback"
)

const adminKubeconfig = `apiVersion: v1
clusters:
- cluster:
    certificate-authority-data: %s
    server: https://127.0.0.1:%s
  name: default
contexts:
- context:
    cluster: default
    user: default
  name: default
current-context: default
kind: Config
users:
- name: default
  user:
    client-certificate-data: %s
    client-key-data: %s
`

var quiet = log.New(io.Discard, "", 0)

// serveAPI puts the cluster's API at the server's address, both on this machine and in the host's own network.
func (r *run) serveAPI() error {
	ca, port := r.cluster.ca, r.config.text("https-listen-port")
	certPEM, keyPEM, err := ca.Issue(append([]string{r.IP, "127.0.0.1", "localhost", "kubernetes", "kubernetes.default", r.name}, r.config.list("tls-san")...)...)
	if err != nil {
		return err
	}
	cert, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return err
	}
	handler, err := r.apiHandler()
	if err != nil {
		return err
	}
	clients := x509.NewCertPool()
	clients.AppendCertsFromPEM(ca.PEM)
	secure := &tls.Config{Certificates: []tls.Certificate{cert}, ClientAuth: tls.VerifyClientCertIfGiven, ClientCAs: clients, NextProtos: []string{"h2", "http/1.1"}}
	server := &http.Server{Handler: handler, ErrorLog: quiet, ReadHeaderTimeout: time.Minute}
	r.closers = append(r.closers, func() { _ = server.Close() })

	for _, listen := range []func() (net.Listener, error){
		func() (net.Listener, error) { return r.Listen("127.0.0.1:" + port) },
		func() (net.Listener, error) { return r.Listen(r.IP + ":" + port) },
		func() (net.Listener, error) { return loopback.Listen(r.IP + ":" + port) },
	} {
		listener, err := listen()
		if err != nil {
			return err
		}
		// The server does not know a listener until its goroutine has run.
		r.closers = append(r.closers, func() { _ = listener.Close() })
		go func() { _ = server.Serve(tls.NewListener(listener, secure)) }()
	}
	return r.writeKubeconfig(port)
}

func (r *run) writeKubeconfig(port string) error {
	mode, modeErr := strconv.ParseUint(r.config.text("write-kubeconfig-mode"), 8, 9)
	cert, key, err := r.cluster.adminLogin()
	if err = errors.Join(modeErr, err); err != nil {
		return err
	}
	encode := base64.StdEncoding.EncodeToString
	return r.write(r.config.text("write-kubeconfig"), fmt.Sprintf(adminKubeconfig, encode(r.cluster.ca.PEM), port, encode(cert), encode(key)), fs.FileMode(mode))
}

// adminLogin is the same after a restart, as k3s renews it only when it is about to expire.
func (c *Cluster) adminLogin() (cert, key []byte, err error) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	if c.adminCert == nil {
		c.adminCert, c.adminKey, err = c.ca.IssueClient("system:admin")
	}
	return c.adminCert, c.adminKey, err
}

func (r *run) apiHandler() (http.Handler, error) {
	c := r.cluster
	target, err := url.Parse(c.API.Host)
	if err != nil {
		return nil, err
	}
	// It adds the admin's token to a request that has none of its own.
	transport, err := rest.TransportFor(c.API)
	proxy := &httputil.ReverseProxy{Rewrite: func(p *httputil.ProxyRequest) { p.SetURL(target) }, Transport: transport, FlushInterval: -1, ErrorLog: quiet}
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		switch path := strings.TrimSuffix(request.URL.Path, "/"); {
		case path == "/ping":
			_, _ = io.WriteString(w, "pong")
		case path == "/cacerts":
			_, _ = w.Write(c.ca.PEM)
		case !c.answers():
			kubeapi.Answer(w, nil, apierrors.NewServiceUnavailable("apiserver not ready"))
		case len(request.TLS.PeerCertificates) == 0 && request.Header.Get("Authorization") == "":
			kubeapi.Answer(w, nil, apierrors.NewUnauthorized("Unauthorized"))
		case path == "/version":
			kubeapi.Answer(w, version.Info{Major: "1", Minor: strings.Split(r.Version, ".")[1], GitVersion: r.Version}, nil)
		case c.Fake != nil && (path == "/readyz" || path == "/livez" || path == "/healthz"):
			_, _ = io.WriteString(w, "ok")
		default:
			proxy.ServeHTTP(w, request)
		}
	}), err
}
