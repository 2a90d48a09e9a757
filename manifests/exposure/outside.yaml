apiVersion: v1
kind: Service
metadata:
  name: {{ yaml .Name }}
  namespace: private-ingress
spec:
  type: ExternalName
  externalName: {{ yaml .To.Name }}
