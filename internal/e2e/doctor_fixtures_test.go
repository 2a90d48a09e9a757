//go:build lab

package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/client-go/rest"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
	"github.com/pilotlight-sh/pilotlight/internal/lab/loopback"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

func (w world) setNodeStatus(status string) {
	w.t.Helper()
	w.Kubectl("patch", "node", "lab", "--subresource=status", "-p", `{"status":`+status+`}`)
}

// addNode joins a Ready agent. Pods go to the first node by name that they may use.
func (w world) addNode(name, architecture string) {
	w.t.Helper()
	w.Command("kubectl", "create", "-f", "-").Stdin(fmt.Sprintf(`
apiVersion: v1
kind: Node
metadata: {name: %s, labels: {kubernetes.io/os: linux, kubernetes.io/arch: %[2]s}}
status:
  capacity: {memory: 906Mi}
  nodeInfo: {architecture: %[2]s}
  conditions: [{type: Ready, status: "True"}]
`, name, architecture)).Expect(0)
}

// operatorWith is the operator's HelmRelease with values of the user's own.
func (w world) operatorWith(values map[string]any) string {
	w.t.Helper()
	content, err := manifests.Operator{Chart: manifests.Chart{URL: w.Getenv("PILOTLIGHT_OPERATOR_CHART")}, Values: values}.Render()
	w.succeeds(err)
	return string(content)
}

func certificateOf(server *httptest.Server) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

// frontServer is the API server under another certificate, which its files trust.
type frontServer struct {
	*httptest.Server
	kubeconfig, caFile string
}

func (w world) front(notBefore, notAfter time.Time, certifiedIP string) frontServer {
	w.t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	w.succeeds(err)
	template := &x509.Certificate{NotBefore: notBefore, NotAfter: notAfter, IPAddresses: []net.IP{net.ParseIP(certifiedIP)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	w.succeeds(err)
	target, err := url.Parse(w.RESTConfig().Host)
	w.succeeds(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(w.RESTConfig())
	w.succeeds(err)

	server := httptest.NewUnstartedServer(proxy)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}}
	server.StartTLS()
	w.t.Cleanup(server.Close)
	kubeconfig := regexp.MustCompile(`server: \S+(\s+certificate-authority-data: )\S+`).
		ReplaceAllString(w.read(w.Getenv("KUBECONFIG")), "server: "+server.URL+"${1}"+base64.StdEncoding.EncodeToString(certificateOf(server)))
	return frontServer{server, w.file("kubeconfig", kubeconfig), w.file("ca.crt", string(certificateOf(server)))}
}

// clockOffBy has the API server seem to have another time.
func clockOffBy(offset time.Duration) loopback.Middleware {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Date", time.Now().Add(offset).UTC().Format(http.TimeFormat)) // The first one counts.
			next.ServeHTTP(w, r)
		})
	}
}

// webhookServer allows everything. clientConfig is its address, as JSON.
type webhookServer struct {
	*httptest.Server
	clientConfig string
}

func (w world) admittingWebhook() webhookServer {
	server := httptest.NewTLSServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(request.Body).Decode(&review); err != nil {
			http.Error(response, err.Error(), http.StatusBadRequest)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		response.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(response).Encode(review)
	}))
	w.t.Cleanup(server.Close)
	return webhookServer{server, fmt.Sprintf(`{"url":%q,"caBundle":%q}`, server.URL, base64.StdEncoding.EncodeToString(certificateOf(server)))}
}

// says is contains for Eventually.
func (world) says(result lab.Result, code int, wanted ...string) error {
	if result.Code != code || slices.ContainsFunc(wanted, func(word string) bool { return !strings.Contains(result.Stdout+result.Stderr, word) }) {
		return fmt.Errorf("want exit status %d and %q in %s", code, wanted, result)
	}
	return nil
}
