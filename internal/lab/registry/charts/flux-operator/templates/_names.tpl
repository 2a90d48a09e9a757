{{- define "flux-operator.name" -}}
{{- $chart := .Values.nameOverride | default .Chart.Name -}}
{{- .Values.fullnameOverride | default (contains $chart .Release.Name | ternary .Release.Name (print .Release.Name "-" $chart)) -}}
{{- end }}

{{- define "flux-operator.selector" -}}
{{- dict "app.kubernetes.io/name" (.Values.nameOverride | default .Chart.Name) "app.kubernetes.io/instance" .Release.Name | toJson -}}
{{- end }}

{{- /* Pods carry these too, so a new chart version restarts them. */ -}}
{{- define "flux-operator.labels" -}}
{{- $labels := include "flux-operator.selector" . | fromJson -}}
{{- $_ := set $labels "helm.sh/chart" (print .Chart.Name "-" .Chart.Version | replace "+" "_") -}}
{{- $_ = set $labels "app.kubernetes.io/version" .Chart.AppVersion -}}
{{- $_ = set $labels "app.kubernetes.io/managed-by" .Release.Service -}}
{{- merge $labels (.Values.commonLabels | default dict) | toJson -}}
{{- end }}
