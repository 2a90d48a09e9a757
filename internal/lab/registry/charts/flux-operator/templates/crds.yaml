{{- /* The lab fills definitions/ from the operator's Go module. As templates, the CRDs are upgraded with the chart. */ -}}
{{- if .Values.installCRDs }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $_ := set $crd.metadata "labels" (include "flux-operator.labels" $ | fromJson) }}
{{- $_ = set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
