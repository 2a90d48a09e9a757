image:
  repository: quay.io/cilium/cilium
  tag: "" # "missing" cannot be pulled
kubeProxyReplacement: false
prometheus:
  serviceMonitor:
    enabled: false
