apiVersion: {{ .OCIRepositoryAPI }}
kind: OCIRepository
metadata:
  name: private-ingress
  namespace: {{ yaml (.ReleaseNamespace "private-ingress") }}
spec:
  interval: 1h
  url: {{ yaml (.Get "traefik-chart") }}
  ref:
    tag: {{ yaml (.Get "traefik-version") }}
  layerSelector:
    mediaType: application/vnd.cncf.helm.chart.content.v1.tar+gzip
    operation: copy
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: private-ingress
  namespace: {{ yaml (.ReleaseNamespace "private-ingress") }}
spec:
  interval: 1h
  timeout: 10m
  releaseName: private-ingress
{{- if .ServiceAccount }}
  targetNamespace: private-ingress
  serviceAccountName: helm-controller
{{- end }}
  chartRef:
    kind: OCIRepository
    name: private-ingress
  install:
{{- if eq (.Get "crds-from") "k3s" }}
    # The CRDs belong to the release traefik-crd of k3s.
    crds: Skip
{{- end }}
    remediation:
      retries: 3
  upgrade:
{{- if not (.Get "crds-from") }}
    # Helm itself never upgrades a chart's CRDs.
    crds: CreateReplace
{{- end }}
    remediation:
      retries: 3
  values:
    fullnameOverride: private-ingress
    global:
      checkNewVersion: false
    deployment:
      replicas: {{ .Get "replicas" }}
    updateStrategy:
      rollingUpdate:
        maxUnavailable: 30%
        maxSurge: 1
    topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: traefik
    resources:
      requests: {cpu: 20m, memory: 64Mi}
    ingressClass:
      name: private
      isDefaultClass: false
    providers:
      kubernetesIngress:
        ingressClass: private
      kubernetesCRD:
        ingressClass: private
        defaultTLSResourcesNamespace: private-ingress
        # The routes of `pilotlight expose` lead to other namespaces and to URLs.
        allowCrossNamespace: true
        allowExternalNameServices: true
    service:
{{- with .Get "address-pool" }}
      annotations:
        metallb.io/address-pool: {{ yaml . }}
      spec:
        type: LoadBalancer
        # A node port would answer on the LAN.
        allocateLoadBalancerNodePorts: false
{{- else }}
      spec:
        # The ServiceLB of k3s would put a LoadBalancer on every node's LAN address.
        type: ClusterIP
{{- end }}
{{- with .Get "cluster-ip" }}
        clusterIP: {{ yaml . }}
{{- end }}
    ports:
      web:
{{- $limited := ne (.Get "max-body-size") "0" }}
{{- $forced := eq (.Get "force-https") "true" }}
{{- if or $limited $forced }}
        http:
{{- end }}
{{- if $limited }}
          middlewares: [private-ingress-body-limit@kubernetescrd]
{{- end }}
{{- if $forced }}
          redirections:
            entryPoint:
              to: websecure
              scheme: https
              permanent: true
{{- end }}
        exposedPort: 80
      websecure:
{{- if $limited }}
        http:
          middlewares: [private-ingress-body-limit@kubernetescrd]
{{- end }}
        exposedPort: 443
        transport:
          respondingTimeouts:
            # The default of a minute cuts off large uploads.
            readTimeout: 10m
