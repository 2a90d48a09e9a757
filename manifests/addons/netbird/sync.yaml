apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: netbird
  namespace: {{ yaml .Namespace }}
spec:
  interval: 10m
  retryInterval: 1m
  timeout: 10m
  sourceRef:
    kind: {{ yaml .SourceKind }}
    name: {{ yaml .Source }}
  path: {{ yaml (print "./" .Dir "/app") }}
  prune: true
  wait: true
{{- with .ServiceAccount }}
  serviceAccountName: {{ yaml . }}
{{- end }}
  decryption:
    provider: sops
    secretRef:
      name: {{ yaml .KeySecret }}
  patches:
{{ nested 4 .Patches }}
