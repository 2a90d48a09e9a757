# The repository that the root Kustomization reads.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: {{ yaml .Name }}
  namespace: {{ yaml .Namespace }}
spec:
  interval: 1m
  url: {{ yaml .URL }}
  ref:
    name: {{ yaml .Ref }}
{{- with .Provider }}
  provider: {{ yaml . }}
{{- end }}
{{- with .PullSecret }}
  secretRef:
    name: {{ yaml . }}
{{- end }}
