{{- if .Get "acme-email" }}
apiVersion: cert-manager.io/v1
kind: ClusterIssuer
metadata:
  name: acme
  annotations:
    pilotlight.sh/dns-provider: {{ yaml (.Get "dns-provider") }}
spec:
  acme:
    email: {{ yaml (.Get "acme-email") }}
    server: {{ yaml (.Get "acme-server") }}
    privateKeySecretRef:
      name: acme-account
    solvers:
      - dns01:
{{- if eq (.Get "dns-provider") "digitalocean" }}
          digitalocean:
            tokenSecretRef:
{{- else }}
          cloudflare:
            apiTokenSecretRef:
{{- end }}
              name: acme-dns-token
              key: token
{{- end }}
