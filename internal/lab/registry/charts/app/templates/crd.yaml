{{- with .Values.crd }}
{{- if .create }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ lower .kind }}s.{{ .group }}
spec:
  group: {{ .group }}
  scope: Namespaced
  names: {kind: {{ .kind }}, plural: {{ lower .kind }}s}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
{{- end }}
{{- end }}
