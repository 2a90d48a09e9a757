package twins

import (
	"fmt"
	"strings"

	"github.com/pilotlight-sh/pilotlight/secrets"
)

// sync writes the Kustomization NAME-folder, and the first lines of its spec.
// Its timeout falls between two polls of a health check, which keeps the reason in the message.
func (t *Twin) sync(folder string) string {
	return fmt.Sprintf(`---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: %s-%s
  namespace: flux-system
spec:
  interval: 1h
  retryInterval: 2m
  timeout: 33s
  prune: true
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./%s/%[2]s`, t.Name, folder, t.Dir())
}

func (t *Twin) configMap(name, namespace string) string {
	return fmt.Sprintf(`---
apiVersion: v1
kind: ConfigMap
metadata:
  name: %s-%s
  namespace: %q`, t.Name, name, namespace)
}

// release writes a HelmRelease of the chart in the twin's folder.
func (t *Twin) release(namespace string) string {
	return fmt.Sprintf(`---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: %s
  namespace: %s
spec:
  interval: 1h
  chart:
    spec:
      chart: ./%s/%[1]s
      sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}`, t.Name, namespace, t.Dir())
}

// pulled writes a HelmRelease of a published chart, in the twin's namespace.
func (t *Twin) pulled(address string) string {
	return fmt.Sprintf(`---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {name: %s, namespace: %[1]s}
spec: {interval: 1h, url: %q, ref: {tag: %s}}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: %[1]s, namespace: %[1]s}
spec:
  interval: 1h
  chartRef: {kind: OCIRepository, name: %[1]s}`, t.Name, address, t.Version())
}

// deployment ends in its container, so that lines can be added to that or to the pod.
func deployment(namespace string) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: %s}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: web
          image: registry.invalid/web:1`, namespace)
}

func definition(group, kind string) string {
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %ss.%s}
spec:
  group: %[2]s
  scope: Cluster
  names: {kind: %s, plural: %[1]ss}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`,
		strings.ToLower(kind), group, kind)
}

func (t *Twin) plainSecret(field string) []byte {
	return fmt.Appendf(nil, "apiVersion: v1\nkind: Secret\nmetadata:\n  name: %s\n  namespace: default\n%s:\n  password: %s\n", t.Name, field, Password)
}

func (t *Twin) secret(recipient, field string) (string, error) {
	encrypted, err := secrets.EncryptSecret(t.plainSecret(field), secrets.Rule{Recipients: []string{recipient}})
	return string(encrypted), err
}
