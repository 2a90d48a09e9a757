# This one applies nothing. It fails when the CronJob's last run has, and Flux then sends an alert.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: {{ yaml .Name }}
  namespace: {{ yaml .Namespace }}
  labels:
    pilotlight.sh/addon: {{ yaml .Label }}
spec:
  interval: 10m
  # Each retry repeats the alert.
  retryInterval: 6h
  timeout: 30m
  sourceRef:
    kind: {{ yaml .SourceKind }}
    name: {{ yaml .Source }}
  path: {{ yaml .Path }}
  prune: true
{{- with .ServiceAccount }}
  serviceAccountName: {{ yaml . }}
{{- end }}
  healthChecks:
    - apiVersion: batch/v1
      kind: CronJob
      name: {{ yaml .Watch.Name }}
      namespace: {{ yaml .Watch.Namespace }}
  healthCheckExprs:
    - apiVersion: batch/v1
      kind: CronJob
      failed: |
        spec.suspend || has(status.lastScheduleTime) && !has(status.active) &&
        (!has(status.lastSuccessfulTime) || timestamp(status.lastSuccessfulTime) < timestamp(status.lastScheduleTime))
      current: "true"
