{{- $labels := include "kubernetes-operator.labels" . }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ include "kubernetes-operator.name" . }}, labels: {{ $labels }}}
spec:
  selector: {matchLabels: {{ include "kubernetes-operator.selector" . }}}
  template:
    metadata: {labels: {{ $labels }}}
    spec:
      containers:
        - name: kubernetes-operator
          image: docker.io/netbirdio/kubernetes-operator:{{ .Chart.Version | splitList "+" | first }}
          args:
            {{- with .Values.managementURL }}
            - --netbird-management-url={{ . }}
            {{- end }}
            - --cluster-name={{ .Values.cluster.name }}
          {{- with .Values.netbirdAPI.keyFromSecret }}
          env:
            - {name: NB_API_KEY, valueFrom: {secretKeyRef: {{ pick . "name" "key" | toJson }}}}
          {{- end }}
