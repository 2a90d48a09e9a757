{{- $name := include "netbird-operator.name" . }}
{{- $labels := include "netbird-operator.labels" . }}
{{- $operator := .Values.operator }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}, labels: {{ $labels }}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}, labels: {{ $labels }}}
spec:
  replicas: {{ $operator.replicaCount }}
  selector: {matchLabels: {{ include "netbird-operator.selector" . }}}
  template:
    metadata:
      labels: {{ merge (fromJson $labels) (dict "app.kubernetes.io/component" "operator") ($operator.podLabels | default dict) | toJson }}
      {{- with $operator.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- range $field, $value := pick $operator "affinity" "nodeSelector" "tolerations" }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      volumes:
        - {name: webhook-certs, secret: {secretName: {{ $name }}-tls}}
      containers:
        - name: netbird-operator
          image: {{ $operator.image.registry }}/{{ $operator.image.repository }}:{{ $operator.image.tag | default .Chart.AppVersion }}
          args:
            {{- with .Values.managementURL }}
            - --netbird-management-url={{ . }}
            {{- end }}
            - --cluster-name={{ .Values.cluster.name }}
            - --cluster-dns={{ .Values.cluster.dns }}
          {{- with .Values.netbirdAPI.keyFromSecret }}
          env:
            - {name: NB_API_KEY, valueFrom: {secretKeyRef: {{ pick . "name" "key" | toJson }}}}
          {{- end }}
          {{- with $operator.resources }}
          resources: {{ toJson . }}
          {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: 8081}
            initialDelaySeconds: {{ $operator.readinessProbe.initialDelaySeconds }}
            periodSeconds: {{ $operator.readinessProbe.periodSeconds }}
