apiVersion: v1
kind: ConfigMap
metadata:
  name: cilium-config
data:
  kube-proxy-replacement: {{ quote .Values.kubeProxyReplacement }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: cilium
spec:
  selector:
    matchLabels: {k8s-app: cilium}
  template:
    metadata:
      labels: {k8s-app: cilium}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
      containers:
        - name: cilium-agent
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          envFrom: [{configMapRef: {name: cilium-config}}]
