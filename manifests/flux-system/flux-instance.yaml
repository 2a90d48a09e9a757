# Flux itself, and the repository that it follows.
apiVersion: fluxcd.controlplane.io/v1
kind: FluxInstance
metadata:
  name: flux
  namespace: {{ yaml .Namespace }}
{{- with .Labels }}
  labels:
{{ nested 4 . }}
{{- end }}
  annotations:
{{ nested 4 .Annotations }}
spec:
{{ nested 2 .Spec }}
