apiVersion: {{ .OCIRepositoryAPI }}
kind: OCIRepository
metadata:
  name: netbird-operator
  namespace: {{ yaml (.ReleaseNamespace "netbird") }}
spec:
  interval: 1h
  url: {{ yaml (.Get "chart") }}
  ref:
    tag: {{ yaml (.Get "version") }}
  layerSelector:
    mediaType: application/vnd.cncf.helm.chart.content.v1.tar+gzip
    operation: copy
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: netbird-operator
  namespace: {{ yaml (.ReleaseNamespace "netbird") }}
spec:
  interval: 1h
  timeout: 10m
  releaseName: netbird-operator
{{- if .ServiceAccount }}
  targetNamespace: netbird
  serviceAccountName: helm-controller
{{- end }}
  chartRef:
    kind: OCIRepository
    name: netbird-operator
  install:
    remediation:
      retries: 3
  upgrade:
    # Helm itself never upgrades a chart's CRDs.
    crds: CreateReplace
    remediation:
      retries: 3
  values:
    managementURL: {{ yaml (.Get "management-url") }}
    cluster:
      name: {{ yaml (.Get "cluster-name") }}
    netbirdAPI:
      keyFromSecret:
        name: netbird-mgmt-api-key
        key: NB_API_KEY
    # The chart makes the webhook's certificate; keep it across upgrades.
    keepTLSSecret: true
    webhook:
      enableCertManager: false
      # The webhook sees each new pod. An outage must not stop them.
      failurePolicy: Ignore
      namespaceSelectors:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values:
            - kube-system
            - {{ yaml .Namespace }}
