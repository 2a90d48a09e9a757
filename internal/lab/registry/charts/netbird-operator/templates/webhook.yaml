{{- $name := include "netbird-operator.name" . }}
{{- $labels := include "netbird-operator.labels" . }}
{{- $selector := include "netbird-operator.selector" . }}
{{- $host := printf "%s-webhook-service.%s.svc" $name .Release.Namespace }}
{{- $webhook := .Values.webhook }}
{{- $tls := dict }}
{{- if $webhook.enableCertManager }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: {{ $name }}-selfsigned-issuer, labels: {{ $labels }}}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: {{ $name }}-serving-cert, labels: {{ $labels }}}
spec:
  secretName: {{ $name }}-tls
  dnsNames: [{{ $host }}]
  issuerRef: {kind: Issuer, name: {{ $name }}-selfsigned-issuer}
{{- else }}
{{- /* Without keepTLSSecret, every upgrade makes a new certificate. */}}
{{- if .Values.keepTLSSecret }}
{{- $tls = (lookup "v1" "Secret" .Release.Namespace (print $name "-tls")).data }}
{{- end }}
{{- if not $tls }}
{{- $pair := genSelfSignedCertWithKey $host nil (list $host) 3650 (genPrivateKey "ecdsa") }}
{{- $tls = dict "ca.crt" (b64enc $pair.Cert) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata: {name: {{ $name }}-tls, labels: {{ $labels }}}
type: kubernetes.io/tls
data: {{ toJson $tls }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata: {name: {{ $name }}-webhook-service, labels: {{ $labels }}}
spec:
  selector: {{ $selector }}
  ports:
    - {name: https, port: 443, targetPort: 9443, protocol: TCP}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: {{ $name }}-mpod-webhook, labels: {{ $labels }}}
webhooks:
  - name: mpod-v1.netbird.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ $webhook.failurePolicy }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    clientConfig:
      service: {namespace: {{ .Release.Namespace }}, name: {{ $name }}-webhook-service, path: /mutate--v1-pod}
      {{- with $tls }}
      caBundle: {{ get . "ca.crt" }}
      {{- end }}
    {{- with $webhook.namespaceSelectors }}
    namespaceSelector: {matchExpressions: {{ toJson . }}}
    {{- end }}
    objectSelector:
      matchExpressions:
        - {key: app.kubernetes.io/name, operator: NotIn, values: [{{ .Values.nameOverride | default .Chart.Name }}]}
        {{- range $webhook.objectSelector.matchExpressions }}
        - {{ toJson . }}
        {{- end }}
