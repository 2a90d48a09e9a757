{{- $name := .Values.fullnameOverride | default .Release.Name }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
spec:
  replicas: {{ .Values.deployment.replicas }}
  strategy: {{ toJson .Values.updateStrategy }}
  selector:
    matchLabels: {app.kubernetes.io/name: traefik}
  template:
    metadata:
      labels: {app.kubernetes.io/name: traefik}
    spec:
      containers:
        - name: {{ $name }}
          image: registry.example.com/traefik:{{ .Chart.AppVersion }}
          ports:
            {{- range $entry, $port := .Values.ports }}
            - {name: {{ $entry }}, containerPort: {{ $port.port }}, protocol: {{ $port.protocol }}}
            {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  {{- toYaml .Values.service.spec | nindent 2 }}
  selector: {app.kubernetes.io/name: traefik}
  ports:
    {{- range $entry, $port := .Values.ports }}
    {{- if $port.expose.default }}
    - {name: {{ $entry }}, port: {{ $port.exposedPort }}, targetPort: {{ $entry }}, protocol: {{ $port.protocol }}}
    {{- end }}
    {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: {{ .Values.ingressClass.name | default $name }}
  annotations:
    ingressclass.kubernetes.io/is-default-class: {{ quote .Values.ingressClass.isDefaultClass }}
spec:
  controller: traefik.io/ingress-controller
