apiVersion: traefik.io/v1alpha1
kind: Middleware
metadata:
  name: body-limit
  namespace: private-ingress
spec:
  buffering:
    maxRequestBodyBytes: {{ .Get "max-body-size" }}
