{{- if .Get "k3s-values" }}
# Left to itself, the Traefik of k3s would serve the class private and its
# certificate on the LAN.
apiVersion: helm.cattle.io/v1
kind: HelmChartConfig
metadata:
  name: traefik
  namespace: kube-system
spec:
  valuesContent: |
{{ indent 4 (.Get "k3s-values") }}
{{- end }}
