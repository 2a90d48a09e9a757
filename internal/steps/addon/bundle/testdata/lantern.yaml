Lantern operator: install bundle

apiVersion: lantern.example.com/v1alpha1
kind: Lantern
metadata:
  name: porch
spec:
  colour: amber
---
apiVersion: extensions/v1beta1
kind: Deployment
metadata:
  name: lantern
  namespace: lantern-system
spec:
  template:
    metadata:
      labels: {app: lantern}
    spec:
      serviceAccountName: lantern
      containers:
        - name: manager
          image: registry.example.com/lantern:1.4.0
          envFrom:
            - secretRef: {name: lantern-licence}
---
apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata:
  creationTimestamp: null
  name: lanterns.lantern.example.com
spec:
  group: lantern.example.com
  version: v1alpha1
  names: {kind: Lantern, plural: lanterns}
  subresources:
    status: {}
  additionalPrinterColumns:
    - {name: Colour, type: string, JSONPath: .spec.colour}
  validation:
    openAPIV3Schema:
      properties:
        metadata:
          description: Standard metadata.
          type: object
        spec:
          required: [colour]
          properties:
            colour: {type: string, enum: [amber, white]}
            anything: {description: Any value.}
            port:
              oneOf: [{type: string}, {type: integer}]
            wick:
              anyOf: [{type: boolean}, {type: object}]
            labels:
              type: object
              additionalProperties: {type: string}
            tags: {type: array}
            ports:
              type: array
              x-kubernetes-list-type: map
              x-kubernetes-list-map-keys: [number, protocol]
              items:
                type: object
                required: [number]
                properties:
                  number: {type: integer}
                  protocol: {type: string}
status:
  conditions: []
  storedVersions: []
---
apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata:
  name: wicks.lantern.k8s.io
spec:
  group: lantern.k8s.io
  scope: Cluster
  versions:
    - {name: v1, served: true, storage: true}
  names: {kind: Wick, plural: wicks}
---
apiVersion: policy/v1beta1
kind: PodSecurityPolicy
metadata:
  name: lantern
spec:
  privileged: true
---
# The namespace comes late, as it often does.
apiVersion: v1
kind: Namespace
metadata:
  name: lantern-system
---
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: ServiceAccount
    metadata: {name: lantern}
  - apiVersion: rbac.authorization.k8s.io/v1beta1
    kind: ClusterRole
    metadata: {name: "lantern:reader", namespace: lantern-system}
    rules:
      - {apiGroups: [lantern.example.com], resources: [lanterns], verbs: [get, list]}
---
apiVersion: v1
kind: Secret
metadata:
  name: lantern-licence
  namespace: lantern-system
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: '{"stringData":{"LICENCE":"tallow-and-twine"}}'
stringData:
  LICENCE: tallow-and-twine
---
apiVersion: extensions/v1beta1
kind: Ingress
metadata: {name: lantern, namespace: lantern-system}
spec:
  backend: {serviceName: lantern, servicePort: 80}
  rules:
    - host: lantern.example.com
      http:
        paths:
          - path: /
            backend: {serviceName: lantern, servicePort: http}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: ValidatingWebhookConfiguration
metadata: {name: lantern}
webhooks:
  - name: wicks.lantern.example.com
    clientConfig:
      service: {name: lantern, namespace: lantern-system}
    rules:
      - {apiGroups: [lantern.k8s.io], apiVersions: [v1], operations: [DELETE], resources: [wicks]}
---
apiVersion: policy/v1beta1
kind: PodDisruptionBudget
metadata: {name: lantern, namespace: lantern-system}
spec:
  minAvailable: 1
  selector: {}
---
apiVersion: autoscaling/v2beta1
kind: HorizontalPodAutoscaler
metadata: {name: lantern, namespace: lantern-system}
spec:
  maxReplicas: 2
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: lantern}
  metrics:
    - type: Resource
      resource: {name: cpu, targetAverageUtilization: 80}
    - type: Object
      object:
        target: {apiVersion: v1, kind: Service, name: lantern}
        metricName: moths
        targetValue: "10"
