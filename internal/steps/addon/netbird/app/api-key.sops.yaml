apiVersion: v1
kind: Secret
metadata:
  name: netbird-mgmt-api-key
  namespace: netbird
stringData:
  NB_API_KEY: {{ yaml (.Get "api-key") }}
