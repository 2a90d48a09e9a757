{{- if .Get "ca-key" }}
apiVersion: v1
kind: Secret
metadata:
  name: self-signed-ca
  namespace: {{ yaml (.Get "secrets-namespace") }}
type: kubernetes.io/tls
stringData:
  tls.crt: {{ yaml (.Get "ca-certificate") }}
  tls.key: {{ yaml (.Get "ca-key") }}
{{- end }}
