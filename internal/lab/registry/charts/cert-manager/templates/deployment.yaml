apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {app.kubernetes.io/name: cert-manager}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: cert-manager}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cert-manager}
    spec:
      containers:
        - name: cert-manager-controller
          image: registry.example.com/cert-manager:{{ .Chart.AppVersion }}
