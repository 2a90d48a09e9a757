//go:build lab

package e2e

import (
	"fmt"

	"github.com/pilotlight-sh/pilotlight/secrets"
)

const (
	instanceFile = "clusters/home/flux-system/flux-instance.yaml"
	operatorFile = "clusters/home/flux-system/flux-operator.yaml"
)

// ageKey is a key that a scenario's user already has.
type ageKey struct{ text, recipient, file string }

func (w world) newAgeKey() ageKey {
	w.t.Helper()
	key, err := secrets.Generate()
	if err != nil {
		w.t.Fatal(err)
	}
	text := string(key.Marshal())
	return ageKey{text: text, recipient: key.Recipients()[0], file: w.file("age.key", text)}
}

func namespaceYAML(name string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: Namespace\nmetadata:\n  name: %s\n", name)
}

func secretYAML(namespace, name, key, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata:\n  name: %s\n  namespace: %s\nstringData:\n  %s: %q\n", name, namespace, key, value)
}

// workloadYAML is a Deployment in a namespace of its own.
func workloadYAML(namespace string) string {
	return namespaceYAML(namespace) + fmt.Sprintf(`---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: %s
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - {name: web, image: registry.example.com/web:1}
`, namespace)
}

// syncYAML is a Flux Kustomization. Each of more is a line of its spec.
func syncYAML(namespace, name, path string, more ...string) string {
	text := fmt.Sprintf(`---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: %s
  namespace: %s
spec:
  interval: 10m
  path: ./%s
  prune: true
  sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}
`, name, namespace, path)
	for _, line := range more {
		text += "  " + line + "\n"
	}
	return text
}
