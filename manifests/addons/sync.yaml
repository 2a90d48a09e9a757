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
  wait: true
{{- with .ServiceAccount }}
  serviceAccountName: {{ yaml . }}
{{- end }}
  decryption:
    provider: sops
    secretRef:
      name: {{ yaml .KeySecret }}
