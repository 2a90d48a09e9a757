{{- $name := include "flux-operator.name" . }}
{{- $labels := include "flux-operator.labels" . }}
{{- $selector := include "flux-operator.selector" . }}
{{- $account := .Values.serviceAccount.name | default $name }}
{{- $namespace := .Release.Namespace }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  labels: {{ $labels }}
  {{- with .Values.commonAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  selector: {matchLabels: {{ $selector }}}
  template:
    metadata:
      labels: {{ $labels }}
      {{- with .Values.commonAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ $account }}
      {{- range $field, $value := pick .Values "affinity" "nodeSelector" "priorityClassName" "tolerations" }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      containers:
        - name: manager
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          args:
            - --log-level={{ .Values.logLevel }}
            {{- if .Values.multitenancy.enabled }}
            - --default-service-account={{ .Values.multitenancy.defaultServiceAccount }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: RUNTIME_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: REPORTING_INTERVAL, value: {{ quote .Values.reporting.interval }}}
            - {name: WEB_SERVER_PORT, value: {{ .Values.web.enabled | ternary 9080 0 | quote }}}
            {{- range .Values.extraEnvs }}
            - {{ toJson . }}
            {{- end }}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          {{- range $field, $value := pick .Values "livenessProbe" "readinessProbe" "resources" }}
          {{ $field }}: {{ toJson $value }}
          {{- end }}
---
apiVersion: v1
kind: Service
metadata: {name: {{ $name }}, namespace: {{ $namespace }}, labels: {{ $labels }}}
spec:
  selector: {{ $selector }}
  ports:
    - {name: http, port: 8080, protocol: TCP}
    {{- if .Values.web.enabled }}
    - {name: http-web, port: 9080, protocol: TCP}
    {{- end }}
{{- if .Values.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $account }}, namespace: {{ $namespace }}, labels: {{ $labels }}}
{{- end }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $name }}, labels: {{ $labels }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ $namespace }}}
{{- end }}
{{- if and .Values.web.enabled .Values.web.networkPolicy.create }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: {{ $name }}-web, namespace: {{ $namespace }}, labels: {{ $labels }}}
spec:
  podSelector: {matchLabels: {{ $selector }}}
  policyTypes: [Ingress]
  ingress:
    - from: [{namespaceSelector: {}}]
      ports: [{port: 9080, protocol: TCP}]
{{- end }}
{{- if .Values.serviceMonitor.create }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: {{ $name }}, namespace: {{ $namespace }}, labels: {{ $labels }}}
spec:
  selector: {matchLabels: {{ $selector }}}
  endpoints:
    - {port: http, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
