//go:build lab

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/doctor"
	"github.com/pilotlight-sh/pilotlight/internal/lab"
)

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

// says is contains for Eventually.
func (world) says(result lab.Result, code int, wanted ...string) error {
	if result.Code != code || slices.ContainsFunc(wanted, func(word string) bool { return !strings.Contains(result.Stdout+result.Stderr, word) }) {
		return fmt.Errorf("want exit status %d and %q in %s", code, wanted, result)
	}
	return nil
}

func admitEverything(response http.ResponseWriter, request *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(request.Body).Decode(&review); err != nil {
		http.Error(response, err.Error(), http.StatusBadRequest)
		return
	}
	review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	response.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(response).Encode(review)
}

// examineEmptyCluster tries the rules of doctor that rest on the API server's own behaviour.
func examineEmptyCluster(w world) {
	w.step("doctor passes a healthy cluster", func(w world) {
		w.Kubectl("-n", "kube-system", "create", "deployment", "coredns", "--image=registry.example.com/coredns:1")
		w.await("kube-system", "deployment/coredns", ".status.readyReplicas", "1")
		w.untouched(w.Command("pilotlight", "doctor"), 0, "Examined the cluster of context lab", "0 errors, 0 warnings, 0 notes")
		var diagnosis bootstrap.Diagnosis
		w.succeeds(json.Unmarshal([]byte(w.Command("pilotlight", "doctor", "-o", "json").Expect(0).Stdout), &diagnosis))
		w.equal("rules that passed", diagnosis.Passed, doctor.NetworkRules())
	})
	w.step("doctor knows a user who is no administrator", func(w world) {
		visitor := w.Proxy(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
				request.Header.Set("Impersonate-User", "visitor")
				next.ServeHTTP(response, request)
			})
		})
		w.untouched(w.Command("pilotlight", "doctor", "--kubeconfig", visitor), 3, "not a cluster administrator", "not checked")
	})
	w.step("doctor tries a webhook that has a URL", func(w world) {
		webhook := httptest.NewTLSServer(http.HandlerFunc(admitEverything))
		defer webhook.Close()
		ca := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw}))
		w.Apply(strings.Replace(deadWebhook("", "pods"), "{service: {namespace: default, name: gone}}", fmt.Sprintf("{url: %q, caBundle: %s}", webhook.URL, ca), 1))
		w.untouched(w.Command("pilotlight", "doctor"), 0, "0 errors, 0 warnings, 0 notes")
		webhook.Close()
		w.Eventually("doctor to name the webhook", func() error { return w.says(w.Pilotlight("doctor"), 3, "pods.gate.example.com", "refused") })
		w.Kubectl("delete", "validatingwebhookconfiguration", "gate")
	})
}
