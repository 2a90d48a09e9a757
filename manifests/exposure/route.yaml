apiVersion: traefik.io/v1alpha1
kind: {{ .Kind }}
metadata:
  name: {{ yaml .Name }}
  namespace: private-ingress
  annotations:
    kubernetes.io/ingress.class: private
spec:
{{- if .Host }}
  entryPoints: [web, websecure]
  routes:
    - kind: Rule
      match: {{ yaml (printf "Host(`%s`)" .Host) }}
      services:
{{- else }}
  entryPoints: [{{ yaml .Name }}]
  routes:
{{- if eq .Protocol "tcp" }}
    - match: HostSNI(`*`)
      services:
{{- else }}
    - services:
{{- end }}
{{- end }}
{{- if .To.Scheme }}
        - name: {{ yaml .Name }}
          port: {{ .To.Port }}
          scheme: {{ yaml .To.Scheme }}
          passHostHeader: false
{{- else }}
        - name: {{ yaml .To.Name }}
          namespace: {{ yaml .To.Namespace }}
          port: {{ .To.Port }}
{{- end }}
