apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: private-wildcard
  namespace: private-ingress
spec:
  secretName: private-wildcard
  dnsNames:
    - {{ yaml (print "*." (.Get "domain")) }}
  issuerRef:
    kind: ClusterIssuer
    name: {{ yaml (.Get "issuer") }}
---
apiVersion: traefik.io/v1alpha1
kind: TLSStore
metadata:
  name: default
  namespace: private-ingress
  # A TLSStore has no class. Other Traefiks pass it over by this label.
  labels:
    pilotlight.sh/addon: private-ingress
spec:
  defaultCertificate:
    secretName: private-wildcard
