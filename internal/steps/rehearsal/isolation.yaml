# Every Pod is stored behind a scheduling gate, which only the Gatekeeper lifts.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: << .Name >>-pods
spec:
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: not-a-static-pod
      expression: |-
        !("kubernetes.io/config.mirror" in object.metadata.?annotations.orValue({}))
    - name: not-the-probe
      expression: |-
        !(request.namespace == << cel .Name >> && request.options.?fieldManager.orValue("") == << cel .FieldManager >>)
    - name: not-the-trial-of-the-backup
      expression: request.namespace != << cel .ProofNamespace >>
    - name: not-the-helper-of-local-volumes
      expression: |-
        !request.userInfo.username.matches("^system:serviceaccount:(kube-system|local-path-storage):local-path-provisioner-service-account$")
    # Flux and DNS start by themselves, unless they mount something that lasts.
    - name: not-flux-or-dns
      expression: |-
        !((request.namespace == << cel .Pin.Root.Namespace >> && "pod-template-hash" in object.metadata.?labels.orValue({}) &&
            object.spec.containers.exists(each, each.?image.orValue("").matches(<< cel .FluxImage >>)) ||
          request.namespace == "kube-system" && object.metadata.?labels[?"k8s-app"].orValue("") == "kube-dns") &&
          object.spec.?volumes.orValue([]).all(each, false<< range .PassingVolumes >> || has(each.<< . >>)<< end >>))
  mutations:
    # The waiter asks for the resources of the Pod's own container, so any quota admits it.
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          << annotate >> + (has(object.metadata.labels) ? [] : [JSONPatch{op: "add", path: "/metadata/labels", value: {}}]) + [
            JSONPatch{op: "add", path: << annotation .RulesAnnotation >>, value: << cel .Digest >>},
            JSONPatch{op: "add", path: << label .NetworkLabel >>, value: << cel .Closed >>},
            JSONPatch{op: "add", path: "/spec/schedulingGates",
              value: dyn([{"name": << cel .Gate >>}]) + dyn(object.spec.?schedulingGates.orValue([]).filter(each, each.name != << cel .Gate >>))},
            JSONPatch{op: "add", path: "/spec/initContainers",
              value: dyn([<< object .Waiter >>]) + dyn(object.spec.?initContainers.orValue([]).filter(each, each.name != << cel .Waiter.Name >>))},
            JSONPatch{op: "copy", from: "/spec/containers/0/resources", path: "/spec/initContainers/0/resources"}
          ]
    # A Pod that names its node would pass the scheduler by.
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          !has(object.spec.nodeName) ? [] :
          (has(object.spec.nodeSelector) ? [] : [JSONPatch{op: "add", path: "/spec/nodeSelector", value: {}}]) + [
            JSONPatch{op: "add", path: "/spec/nodeSelector/kubernetes.io~1hostname", value: object.spec.nodeName},
            JSONPatch{op: "remove", path: "/spec/nodeName"}
          ]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: << .Name >>-reach
spec:
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [persistentvolumeclaims<< if .PlaysK3s >>, services<< end >>]}
      - apiGroups: [networking.k8s.io, policy.networking.k8s.io, cilium.io, projectcalico.org, crd.projectcalico.org, crd.antrea.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [networkpolicies, clusternetworkpolicies, adminnetworkpolicies, baselineadminnetworkpolicies,
          globalnetworkpolicies, ciliumnetworkpolicies, ciliumclusterwidenetworkpolicies]
  variables:
    - name: spec
      expression: dyn(object.?spec.orValue({}))
    - name: annotations
      expression: dyn(object.metadata.?annotations.orValue({}))
    - name: isStandard
      expression: request.kind.group == "networking.k8s.io"
  mutations:
    # Policies add up, so none but the rehearsal's own may say anything of egress.
    # One that says nothing else selects no Pod: without a type it would deny ingress.
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          !variables.isStandard || object.metadata.?name.orValue("") == << cel .Name >> ? [] :
          (has(variables.spec.egress) ? [JSONPatch{op: "remove", path: "/spec/egress"}] : []) + [
            "Ingress" in variables.spec.?policyTypes.orValue([]) ? JSONPatch{op: "add", path: "/spec/policyTypes", value: ["Ingress"]} :
              JSONPatch{op: "add", path: "/spec/podSelector", value: {"matchLabels": {<< cel .NetworkLabel >>: "no-pod"}}}
          ]
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          variables.isStandard ? [] :
          (has(variables.spec.egress) ? [JSONPatch{op: "add", path: "/spec/egress", value: []}] : []) +
          dyn(object).?specs.orValue([]).transformList(i, each, has(each.egress), JSONPatch{op: "add", path: "/specs/" + string(i) + "/egress", value: []})

    # A provisioner acts only on a claim that names it in one of these annotations.
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          request.kind.kind != "PersistentVolumeClaim" || variables.annotations[?<< cel .StorageAnnotation >>].orValue("") == << cel .Open >> ? [] :
          ["volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner"]
            .filter(key, key in variables.annotations && !(variables.annotations[key] in << cel .LocalProvisioners >>))
            .map(key, JSONPatch{op: "remove", path: "/metadata/annotations/" + jsonpatch.escapeKey(key)})

    # Only k3s is sure to have this range, so the Service gets some other address.
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          request.kind.kind != "Service" ||
            !([variables.spec.?clusterIP.orValue("")] + variables.spec.?clusterIPs.orValue([])).exists(each, each.startsWith("10.43.")) ? [] :
          ["clusterIP", "clusterIPs"].filter(field, field in variables.spec).map(field, JSONPatch{op: "remove", path: "/spec/" + field})
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: << .Name >>-isolation
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, persistentvolumeclaims]}
      - {apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [networkpolicies], resourceNames: [<< .Name >>]}
  matchConditions:
    - name: not-pilotlight
      expression: |-
        !(request.options.?fieldManager.orValue("") in [<< cel .FieldManager >>, << cel .PatchManager >>])
  validations:
    - message: << .FenceRefusal >>
      expression: |-
        request.kind.kind != "NetworkPolicy" || request.operation == "DELETE" && has(namespaceObject.metadata.deletionTimestamp)
    - message: only pilotlight lets a Pod of a rehearsal start, or opens its network
      expression: |-
        request.kind.kind != "Pod" ||
        object.metadata.?labels[?<< cel .NetworkLabel >>] == oldObject.metadata.?labels[?<< cel .NetworkLabel >>] &&
        object.spec.?schedulingGates.orValue([]).exists(each, each.name == << cel .Gate >>) ==
          oldObject.spec.?schedulingGates.orValue([]).exists(each, each.name == << cel .Gate >>)
    # A static volume may turn up after the claim's Pod has been let through.
    - message: a rehearsal gives this claim only a new, empty volume
      expression: |-
        request.kind.kind != "PersistentVolumeClaim" ||
        oldObject.metadata.?annotations[?<< cel .StorageAnnotation >>].orValue("") != << cel .Closed >> ||
        object.spec.?volumeName.orValue("") in ["", "pvc-" + object.metadata.uid]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: << .Name >>-pods
spec:
  policyName: << .Name >>-pods
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: << .Name >>-reach
spec:
  policyName: << .Name >>-reach
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: << .Name >>-isolation
spec:
  policyName: << .Name >>-isolation
  validationActions: [Deny]
