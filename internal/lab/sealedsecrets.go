package lab

import (
	"fmt"

	"github.com/pilotlight-sh/pilotlight/internal/lab/podrunner"
)

// ofPod gives the path of the program that stands for an image.
func (p programs) ofPod(name string) string {
	if name != podrunner.SealedSecrets {
		return p.path(name)
	}
	path, _ := buildSealedSecrets() // Lab.SealedSecrets has reported it.
	return path
}

// SealedSecrets returns manifests that run the real Sealed Secrets controller in
// a namespace, which they do not create.
func (l *Lab) SealedSecrets(namespace string) string {
	l.t.Helper()
	_, err := buildSealedSecrets()
	l.must(err)
	return fmt.Sprintf(`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: sealedsecrets.bitnami.com}
spec:
  group: bitnami.com
  scope: Namespaced
  names: {kind: SealedSecret, plural: sealedsecrets}
  versions:
    - {name: v1alpha1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: sealed-secrets, namespace: %[1]s}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: sealed-secrets}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: sealed-secrets, namespace: %[1]s}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: sealed-secrets, namespace: %[1]s}
spec:
  selector: {matchLabels: {app: sealed-secrets}}
  template:
    metadata: {labels: {app: sealed-secrets}}
    spec:
      serviceAccountName: sealed-secrets
      containers:
        - name: controller
          image: registry.example.com/%[2]s:0.40.0
          args: [--key-size=2048]
          env: [{name: POD_NAMESPACE, value: %[1]s}]
`, namespace, podrunner.SealedSecrets)
}
