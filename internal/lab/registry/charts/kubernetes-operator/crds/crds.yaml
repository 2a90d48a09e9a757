---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: nbgroups.netbird.io}
spec:
  group: netbird.io
  scope: Namespaced
  names: {kind: NBGroup, plural: nbgroups}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: nbpolicies.netbird.io}
spec:
  group: netbird.io
  scope: Cluster
  names: {kind: NBPolicy, plural: nbpolicies}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: nbresources.netbird.io}
spec:
  group: netbird.io
  scope: Namespaced
  names: {kind: NBResource, plural: nbresources}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: nbroutingpeers.netbird.io}
spec:
  group: netbird.io
  scope: Namespaced
  names: {kind: NBRoutingPeer, plural: nbroutingpeers}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: nbsetupkeys.netbird.io}
spec:
  group: netbird.io
  scope: Namespaced
  names: {kind: NBSetupKey, plural: nbsetupkeys}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
