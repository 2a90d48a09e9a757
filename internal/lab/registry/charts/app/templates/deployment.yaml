apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
    spec:
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      containers:
        - name: app
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          {{- with .Values.secretName }}
          envFrom: [{secretRef: {name: {{ . }}}}]
          {{- end }}
          {{- with .Values.readyAfter }}
          readinessProbe: {tcpSocket: {port: 8080}, initialDelaySeconds: {{ . }}}
          {{- end }}
