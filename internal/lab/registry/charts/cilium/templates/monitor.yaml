{{- if .Values.prometheus.serviceMonitor.enabled }}
{{- if not (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1") }}
{{- fail "a ServiceMonitor needs the CRDs of monitoring.coreos.com/v1" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: cilium-agent
spec:
  selector:
    matchLabels: {k8s-app: cilium}
  endpoints: [{port: metrics}]
{{- end }}
