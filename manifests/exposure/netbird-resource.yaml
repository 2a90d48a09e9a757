apiVersion: netbird.io/v1alpha1
kind: NetworkResource
metadata:
  name: {{ yaml .Service }}
  namespace: {{ yaml .ServiceNamespace }}
spec:
  networkRouterRef:
    name: {{ yaml .Name }}
    namespace: {{ yaml .Namespace }}
  serviceRef:
    name: {{ yaml .Service }}
  groups:
    - name: {{ yaml .Name }}
