apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: {{ yaml .Name }}
  namespace: {{ yaml .Namespace }}
  labels:
    pilotlight.sh/addon: {{ yaml .Label }}
spec:
{{- with .DependsOn }}
  dependsOn:
{{ nested 4 . }}
{{- end }}
  interval: 10m
  retryInterval: 1m
  timeout: 10m
  sourceRef:
    kind: {{ yaml .SourceKind }}
    name: {{ yaml .Source }}
  path: {{ yaml .Path }}
  prune: true
{{- with .Gate }}
  healthChecks:
    - apiVersion: apps/v1
      kind: {{ yaml .Kind }}
      name: {{ yaml .Name }}
      namespace: {{ yaml .Namespace }}
  healthCheckExprs:
    - apiVersion: apps/v1
      kind: {{ yaml .Kind }}
      current: |
{{ indent 8 .Current }}
{{- else }}
  wait: {{ not .NoWait }}
{{- end }}
{{- with .ServiceAccount }}
  serviceAccountName: {{ yaml . }}
{{- end }}
  decryption:
    provider: sops
    secretRef:
      name: {{ yaml .KeySecret }}
  patches:
{{ nested 4 .Patches }}
