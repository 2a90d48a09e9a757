apiVersion: netbird.io/v1alpha1
kind: NetworkRouter
metadata:
  # The network in the NetBird account has this name too. Its end stands for this
  # repository and path, and tells this cluster's leftovers from another's.
  name: {{ yaml .Name }}
  namespace: {{ yaml .Namespace }}
  annotations:
    # `pilotlight up` opens the zone and the access policy to these groups.
    pilotlight.sh/netbird-allow-groups: {{ yaml .Allowed }}
spec:
  dnsZoneRef:
    name: {{ yaml .Zone }}
  workloadOverride:
    replicas: 1
