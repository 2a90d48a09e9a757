apiVersion: v1
kind: Secret
metadata:
  name: alerts
  namespace: {{ yaml .Namespace }}
stringData:
{{- with .Get "address" }}
  address: {{ yaml . }}
{{- end }}
{{- with .Get "bot-token" }}
  token: {{ yaml . }}
{{- end }}
{{- if eq (.Get "to") "ntfy" }}
  {{- /* These headers make ntfy turn Flux's JSON into a title and a text. */}}
  headers: |
    X-Template: "yes"
    X-Title: '{{ `{{.metadata.cluster}}: {{.involvedObject.kind}} {{.involvedObject.name}} failed` }}'
    X-Message: '{{ `{{printf "%.900s" .message}}` }}'
{{- end }}
