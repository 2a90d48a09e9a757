{{- $to := .Get "to" }}
apiVersion: notification.toolkit.fluxcd.io/v1beta3
kind: Provider
metadata:
  name: alerts
  namespace: {{ yaml .Namespace }}
  annotations:
    pilotlight.sh/service: {{ yaml $to }}
spec:
  type: {{ if or (eq $to "ntfy") (eq $to "webhook") }}generic{{ else }}{{ yaml $to }}{{ end }}
{{- with .Get "chat" }}
  address: https://api.telegram.org
  channel: {{ yaml . }}
{{- end }}
  secretRef:
    name: alerts
---
apiVersion: notification.toolkit.fluxcd.io/v1beta3
kind: Alert
metadata:
  name: alerts
  namespace: {{ yaml .Namespace }}
spec:
  providerRef:
    name: alerts
  eventSeverity: error
  eventMetadata:
    cluster: {{ yaml (.Get "cluster") }}
  # Flux has no wildcard for namespaces. `pilotlight add alerts` adds new ones.
  eventSources:
    - kind: GitRepository
      name: '*'
    - kind: OCIRepository
      name: '*'
    - kind: Kustomization
      name: '*'
    - kind: HelmRelease
      name: '*'
