{{- if .Get "auth-key" }}
apiVersion: v1
kind: Secret
metadata:
  name: tailscale-auth
  namespace: tailscale
stringData:
  TS_AUTHKEY: {{ yaml (.Get "auth-key") }}
{{- with .Get "user" }}
  user: {{ yaml . }}
{{- end }}
{{- with .Get "expires" }}
  expires: {{ yaml . }}
{{- end }}
{{- end }}
