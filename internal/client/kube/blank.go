package kube

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"path"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"
)

// IsBlank reports whether the cluster is yet to be made: see Config.Blank.
func (c *Client) IsBlank() bool { return c.blank }

// blankCluster answers from memory, as a server that has no kind and no object.
func blankCluster(release string) kubeconfig {
	answers := map[string]any{"/version": version.Info{GitVersion: release}, "/api": metav1.APIVersions{}, "/apis": metav1.APIGroupList{}}
	transport := roundTripper(func(req *http.Request) (*http.Response, error) {
		response := &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody, Header: http.Header{"Content-Type": {"application/json"}}, Request: req}
		answer, known := answers[req.URL.Path]
		if path.Base(req.URL.Path) == "secrets" { // Helm asks for its releases with no look at the kinds.
			answer, known = corev1.SecretList{}, true
		}
		if !known {
			return response, nil
		}
		body, err := json.Marshal(answer)
		response.StatusCode, response.Body = http.StatusOK, io.NopCloser(bytes.NewReader(body))
		return response, err
	})
	return kubeconfig{context: "a new cluster", blank: true, config: &rest.Config{Host: "http://new-cluster.invalid", Transport: transport}}
}
