package kube

import (
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// tlsServer answers with status and body, under a certificate that edit may spoil.
func tlsServer(t *testing.T, status int, body string, edit func(*x509.Certificate)) *httptest.Server {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	cert := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		NotBefore:    time.Now().Add(-time.Hour),
		NotAfter:     time.Now().Add(time.Hour),
		IPAddresses:  []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	if edit != nil {
		edit(cert)
	}
	der, err := x509.CreateCertificate(nil, cert, cert, public, private)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.UserAgent() != "pilotlight" {
			t.Errorf("user agent %q", r.UserAgent())
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

func connectTo(t *testing.T, server, trusted *httptest.Server) (*Client, error) {
	t.Helper()
	return connect(t.Context(), Config{Kubeconfig: kubeconfigOf(t, server, trusted, "token: hunter2")}, fstest.MapFS{})
}

func kubeconfigOf(t *testing.T, server, trusted *httptest.Server, user string) string {
	t.Helper()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: trusted.Certificate().Raw})
	text := strings.Replace(kubeconfigFor("pi"), `"https://pi.example.com:6443"`,
		fmt.Sprintf("%q, certificate-authority-data: %s", server.URL, base64.StdEncoding.EncodeToString(ca)), 1)
	return writeFile(t, filepath.Join(t.TempDir(), "pi.yaml"), strings.Replace(text, "token: hunter2", user, 1))
}

func TestConnectDropsTheDistributionsSuffix(t *testing.T) {
	for _, version := range []string{"v1.34.2+k3s1", "v1.34.2-eks-4f4795d"} {
		server := tlsServer(t, http.StatusOK, `{"gitVersion":"`+version+`"}`, nil)
		c, err := connectTo(t, server, server)
		if err != nil {
			t.Fatal(err)
		}
		if c.Version().String() != "1.34.2" || c.Context() != "pi" || c.Server() != server.URL {
			t.Errorf("got %s, context %s, at %s", c.Version(), c.Context(), c.Server())
		}
	}
}

func TestConnectExplainsFailures(t *testing.T) {
	future, past := time.Now().AddDate(0, 1, 0), time.Now().Add(-time.Minute)
	for name, c := range map[string]struct {
		status int
		edit   func(*x509.Certificate)
		code   report.Code
		words  []string
	}{
		"clock in the past": {200, func(c *x509.Certificate) { c.NotBefore, c.NotAfter = future, future.Add(time.Hour) },
			report.Refused, []string{"not yet valid", stamp(future), "time here", "time sync"}},
		"expired": {200, func(c *x509.Certificate) { c.NotAfter = past },
			report.Refused, []string{"has expired", stamp(past), "restart k3s"}},
		"address not in the certificate": {200, func(c *x509.Certificate) { c.IPAddresses, c.DNSNames = nil, []string{"pi.example.com"} },
			report.Refused, []string{"pi.example.com", "--tls-san 127.0.0.1"}},
		"unauthorized":      {401, nil, report.Refused, []string{"does not accept the credentials", K3sKubeconfig}},
		"some web page":     {200, nil, report.Failed, []string{"not that of a Kubernetes API server"}},
		"some other server": {404, nil, report.Failed, []string{"not that of a Kubernetes API server"}},
	} {
		t.Run(name, func(t *testing.T) {
			server := tlsServer(t, c.status, "<html>", c.edit)
			_, err := connectTo(t, server, server)
			wantProblem(t, err, c.code, c.words...)
		})
	}

	t.Run("kubeconfig of the cluster before the rebuild", func(t *testing.T) {
		_, err := connectTo(t, tlsServer(t, 200, "", nil), tlsServer(t, 200, "", nil))
		wantProblem(t, err, report.Refused, "not signed by the authority", "new certificates", "another cluster may be answering")
	})
	t.Run("copied kubeconfig that still says 127.0.0.1", func(t *testing.T) {
		server := tlsServer(t, 200, "", nil)
		server.Close()
		_, err := connectTo(t, server, server)
		wantProblem(t, err, report.Failed, "points at this machine", "connection refused", "pi.yaml was copied", "replace 127.0.0.1")
	})
	t.Run("k3s that is down, on the server itself", func(t *testing.T) {
		server := tlsServer(t, 200, "", nil)
		server.Close()
		_, err := connect(t.Context(), Config{Kubeconfig: kubeconfigOf(t, server, server, "token: hunter2")}, fstest.MapFS{"etc/systemd/system/k3s.service": {}})
		if text := wantProblem(t, err, report.Failed, "k3s is installed on this machine", "pilotlight doctor"); strings.Contains(text, "copied") {
			t.Errorf("blames the kubeconfig:\n%s", text)
		}
	})
	t.Run("copy whose client certificate has expired", func(t *testing.T) {
		pair := tlsServer(t, 200, "", func(c *x509.Certificate) { c.NotAfter = past }).TLS.Certificates[0]
		key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
		if err != nil {
			t.Fatal(err)
		}
		encode := func(kind string, der []byte) string {
			return base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
		}
		user := "client-certificate-data: " + encode("CERTIFICATE", pair.Certificate[0]) + ", client-key-data: " + encode("PRIVATE KEY", key)
		server := tlsServer(t, http.StatusUnauthorized, "", nil)
		_, err = Connect(t.Context(), Config{Kubeconfig: kubeconfigOf(t, server, server, user)})
		wantProblem(t, err, report.Refused, "client certificate", stamp(past), "time there", K3sKubeconfig)
	})
}

func TestAFailingPlugInIsNotBlamedOnK3s(t *testing.T) {
	server := tlsServer(t, http.StatusOK, "{}", nil)
	for _, program := range []string{"false", "no-such-login-program"} {
		_, err := Connect(t.Context(), Config{Kubeconfig: writeFile(t, filepath.Join(t.TempDir(), "pi.yaml"), fmt.Sprintf(`{current-context: pi,
  contexts: [{name: pi, context: {cluster: pi, user: pi}}], clusters: [{name: pi, cluster: {server: %q}}],
  users: [{name: pi, user: {exec: {apiVersion: client.authentication.k8s.io/v1, command: %q, interactiveMode: Never}}}]}`, server.URL, program))})
		if wantProblem(t, err, report.Refused, "the program "+program, "logged in"); strings.Contains(report.Split(err)[0].Hint, "k3s") {
			t.Errorf("%s: the hint is about k3s", program)
		}
	}
}

func TestANameThatOnlyMDNSKnows(t *testing.T) {
	for name, isMDNS := range map[string]bool{"home.local": true, "home.example.com": false} {
		c := &Client{kubeconfig: kubeconfig{config: &rest.Config{Host: "https://" + name + ":6443"}, serverFile: "pi.yaml"}}
		lookup := &net.OpError{Op: "dial", Err: &net.DNSError{Name: name, Err: "no such host"}}
		problem := report.Split(c.explainFirstContact(t.Context(), lookup, fstest.MapFS{}))[0]
		if strings.Contains(fmt.Sprint(problem.Details), "mDNS") != isMDNS || strings.Contains(problem.Hint, "in pi.yaml with the server's IP address") != isMDNS {
			t.Errorf("%s gave %v, %q, %q", name, problem, problem.Details, problem.Hint)
		}
	}
}
