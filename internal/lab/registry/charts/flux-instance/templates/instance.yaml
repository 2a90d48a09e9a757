{{- /* A map as JSON, without its empty strings. */ -}}
{{- define "flux-instance.filled" -}}
{{- $filled := dict -}}
{{- range $key, $value := . }}{{ if ne (toString $value) "" }}{{ $_ := set $filled $key $value }}{{ end }}{{ end -}}
{{- toJson $filled -}}
{{- end }}
{{- $instance := .Values.instance }}
apiVersion: fluxcd.controlplane.io/v1
kind: FluxInstance
metadata:
  name: {{ .Values.fullnameOverride | default .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: {{ .Chart.Name }}
    app.kubernetes.io/instance: {{ .Release.Name }}
    app.kubernetes.io/version: {{ .Chart.AppVersion }}
    app.kubernetes.io/managed-by: {{ .Release.Service }}
    helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version | replace "+" "_" }}
    {{- range $key, $value := .Values.commonLabels }}
    {{ $key }}: {{ quote $value }}
    {{- end }}
  {{- with .Values.commonAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- /* As upstream, an empty artifact becomes null, which server-side apply rejects. */}}
  {{- $distribution := include "flux-instance.filled" $instance.distribution | fromJson }}
  distribution: {{ set $distribution "artifact" $distribution.artifact | toJson }}
  components: {{ toJson $instance.components }}
  cluster: {{ include "flux-instance.filled" $instance.cluster }}
  kustomize: {{ toJson $instance.kustomize }}
  {{- if $instance.sync.url }}
  sync: {{ include "flux-instance.filled" $instance.sync }}
  {{- end }}
  {{- if or $instance.commonMetadata.labels $instance.commonMetadata.annotations }}
  commonMetadata: {{ toJson $instance.commonMetadata }}
  {{- end }}
  {{- if $instance.storage.size }}
  storage: {{ toJson $instance.storage }}
  {{- end }}
  {{- if $instance.sharding.shards }}
  sharding: {{ toJson $instance.sharding }}
  {{- end }}
