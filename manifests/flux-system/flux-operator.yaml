# The Flux Operator upgrades itself from here. It can install only the Flux
# versions that it ships with, so raise this version before Flux's.
apiVersion: {{ .OCIRepositoryAPI }}
kind: OCIRepository
metadata:
  name: flux-operator
  namespace: {{ yaml .Namespace }}
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  interval: 1h
  url: {{ yaml .Chart.URL }}
  ref:
    tag: {{ yaml .Chart.Version }}
  layerSelector:
    mediaType: application/vnd.cncf.helm.chart.content.v1.tar+gzip
    operation: copy
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: flux-operator
  namespace: {{ yaml .Namespace }}
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  interval: 1h
  timeout: 10m
  # Changing the release's name or namespace uninstalls the operator.
  releaseName: {{ yaml .ReleaseName }}
{{- with .ServiceAccount }}
  serviceAccountName: {{ yaml . }}
{{- end }}
  chartRef:
    kind: OCIRepository
    name: flux-operator
  driftDetection:
    mode: enabled
  upgrade:
    remediation:
      retries: 3
{{- if .DefaultValues }}
  values:
    # The operator has no image for a 32-bit node.
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
            - matchExpressions:
                - {key: kubernetes.io/os, operator: In, values: [linux]}
                - {key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}
    web:
      enabled: false
{{- else if .Values }}
  values:
{{ nested 4 .Values }}
{{- end }}
