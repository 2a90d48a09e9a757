apiVersion: {{ .OCIRepositoryAPI }}
kind: OCIRepository
metadata:
  name: cert-manager
  namespace: {{ yaml (.ReleaseNamespace "cert-manager") }}
spec:
  interval: 1h
  url: {{ yaml (.Get "cert-manager-chart") }}
  ref:
    tag: {{ yaml (.Get "cert-manager-version") }}
  layerSelector:
    mediaType: application/vnd.cncf.helm.chart.content.v1.tar+gzip
    operation: copy
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: cert-manager
  namespace: {{ yaml (.ReleaseNamespace "cert-manager") }}
spec:
  interval: 1h
  timeout: 10m
  releaseName: cert-manager
{{- if .ServiceAccount }}
  targetNamespace: cert-manager
  serviceAccountName: helm-controller
{{- end }}
  chartRef:
    kind: OCIRepository
    name: cert-manager
  install:
    remediation:
      retries: 3
  upgrade:
    remediation:
      retries: 3
  values:
    crds:
      enabled: true
    global:
      leaderElection:
        namespace: cert-manager
{{- if .Get "acme-email" }}
    # DNS at home or on the private network may hide the public zone.
    dns01RecursiveNameservers: 1.1.1.1:53,9.9.9.9:53
    dns01RecursiveNameserversOnly: true
{{- end }}
    resources:
      requests: {cpu: 10m, memory: 48Mi}
    webhook:
      resources:
        requests: {cpu: 10m, memory: 24Mi}
    cainjector:
      resources:
        requests: {cpu: 10m, memory: 48Mi}
