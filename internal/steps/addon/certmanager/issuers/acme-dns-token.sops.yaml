{{- if .Get "dns-token" }}
apiVersion: v1
kind: Secret
metadata:
  name: acme-dns-token
  namespace: {{ yaml (.Get "secrets-namespace") }}
stringData:
  token: {{ yaml (.Get "dns-token") }}
{{- end }}
