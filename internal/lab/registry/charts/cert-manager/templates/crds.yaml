{{- if .Values.crds.enabled }}
{{- range $kind, $scope := dict "Certificate" "Namespaced" "Issuer" "Namespaced" "ClusterIssuer" "Cluster" }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ lower $kind }}s.cert-manager.io
spec:
  group: cert-manager.io
  scope: {{ $scope }}
  names: {kind: {{ $kind }}, plural: {{ lower $kind }}s}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
{{- end }}
{{- end }}
