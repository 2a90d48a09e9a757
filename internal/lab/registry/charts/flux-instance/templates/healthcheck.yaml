{{- with .Values.healthcheck }}
{{- if .enabled }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $.Release.Name }}-healthcheck
  namespace: {{ $.Release.Namespace }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: {{ .serviceAccount.name }}
      containers:
        - name: healthcheck
          image: {{ .image.repository }}:{{ .image.tag | default $.Chart.AppVersion }}
          args: [wait, instance, {{ $.Values.fullnameOverride | default $.Release.Name }}, --namespace={{ $.Release.Namespace }}, --timeout={{ .timeout }}]
{{- end }}
{{- end }}
