apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: << .Name >>
spec:
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [secrets]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments], resourceNames: [kustomize-controller, helm-controller]}
<<- range .Kinds >>
      - {apiGroups: [<< .Group >>], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [<< .Resource >>]}
<<- end >>
  variables:
    - name: kind
      expression: request.kind.kind
    - name: key
      expression: request.kind.kind + "/" + request.namespace + "/" + object.metadata.?name.orValue("")
    - name: spec
      expression: dyn(object.?spec.orValue({}))
    - name: labels
      expression: dyn(object.metadata.?labels.orValue({}))
    - name: annotations
      expression: dyn(object.metadata.?annotations.orValue({}))
    - name: included
      expression: |-
        << keys .Included >>
    - name: unworkable
      expression: |-
        dyn(<< cel .Unworkable >>)

    # The Secrets that an object reads values from, and those that it logs in with.
    - name: inputs
      expression: |-
        (variables.spec.?valuesFrom.orValue([]) + variables.spec.?postBuild.?substituteFrom.orValue([]))
          .filter(from, from.kind == "Secret").map(from, "Secret/" + request.namespace + "/" + string(from.name))
    - name: logins
      expression: |-
        [variables.spec.?secretRef.?name, variables.spec.?certSecretRef.?name, variables.spec.?proxySecretRef.?name, variables.spec.?verify.?secretRef.?name]
          .filter(name, name.hasValue()).map(name, "Secret/" + request.namespace + "/" + string(name.value()))
    - name: isSource
      expression: request.kind.group == "source.toolkit.fluxcd.io"
    - name: lacking
      expression: |-
        variables.logins.filter(key, key in << keys .Replaced >>)
    - name: parents
      expression: |-
        {"kustomize.toolkit.fluxcd.io": "Kustomization", "helm.toolkit.fluxcd.io": "HelmRelease", "resourceset.fluxcd.controlplane.io": "ResourceSet"}
          .transformList(prefix, kind, (prefix + "/name") in variables.labels,
            kind + "/" + string(variables.labels[?(prefix + "/namespace")].orValue("")) + "/" + string(variables.labels[prefix + "/name"]))

    # A pinned source remembers the ref that git gave it, which a later apply
    # would merge with the pin.
    - name: ref
      expression: dyn(variables.spec.?ref.orValue({}))
    - name: followed
      expression: |-
        << cel .PinnedAnnotation >> in variables.annotations ? string(variables.annotations[<< cel .PinnedAnnotation >>]) :
        has(variables.ref.commit) ? string(variables.ref.commit) :
        has(variables.ref.name) ? string(variables.ref.name) :
        has(variables.ref.semver) ? string(variables.ref.semver) :
        has(variables.ref.tag) ? "refs/tags/" + string(variables.ref.tag) :
        "refs/heads/" + string(variables.ref.?branch.orValue("master"))
    - name: pinned
      expression: |-
        variables.key == << cel (key .Pin.Root) >> ||
        variables.kind == "GitRepository" && string(variables.spec.?url.orValue("")).lowerAscii() in << cel .URLs >> && variables.followed == << cel .Pin.Followed >>
    - name: decrypts
      expression: |-
        variables.kind == "Kustomization" &&
          (has(variables.spec.decryption) || variables.spec.?patches.orValue([]).exists(each, each.patch.startsWith(<< cel .PatchHeader >>)))
    - name: isOperators
      expression: request.kind.group == "fluxcd.controlplane.io"
    - name: suspended
      expression: |-
        variables.spec.?suspend.orValue(false) == true ||
        variables.isOperators && variables.annotations[?"fluxcd.controlplane.io/reconcile"].orValue("") == "disabled"
    - name: wasHeld
      expression: |-
        << cel .HeldAnnotation >> in variables.annotations

    # Why the object is held, or "". Nothing releases the first three.
    - name: reason
      expression: |-
        variables.kind == "ImageUpdateAutomation" ? "it would push to git" :
        has(variables.spec.kubeConfig) ? "it applies to another cluster" :
        !variables.isSource && (variables.inputs + variables.logins).exists(key, key in << keys .Credentials >>) ? "it would use a credential of Flux" :
        variables.key in variables.included ? "" :
        variables.annotations[?<< cel .HoldAnnotation >>].orValue("") == "hold" ? "git asks for it to be held" :
        variables.key in variables.unworkable ? string(variables.unworkable[variables.key]) :
<<- range .Kinds >><< if .Reason >>
        variables.kind == << cel .Name >> ? << cel .Reason >> :
<<- end >><< end >>
        variables.kind == "ResourceSetInputProvider" && variables.spec.?type.orValue("") != "Static" ? "it would ask a service for inputs" :
        variables.isSource && size(variables.lacking) > 0 ? "it needs the real " + variables.lacking[0] :
<<- with .Pin.Address >>
        variables.isSource && !variables.pinned && << cel (key $.Pin.Secret) >> in variables.logins ? "it needs Flux's own key or App for git" :
<<- end >>
        variables.isSource && variables.spec.?provider.orValue("") in ["aws", "azure", "gcp"] && !variables.pinned ? "it would log in to a cloud" :
        variables.kind in ["Kustomization", "HelmRelease", "ResourceSet"] &&
          variables.parents.exists(key, key in variables.included && key != variables.key) ? "only its parent is included" :
        ""
  mutations:
    # Secrets. What Flux or pilotlight applies comes from git; what a chart or
    # a controller generates in this cluster is no secret of the user's, even
    # if it is put into a Secret that git has left empty.
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          variables.kind != "Secret" || request.namespace == << cel .ProofNamespace >> ? [] :
          variables.key in << keys .Real >> ? << annotate >> + [
            JSONPatch{op: "add", path: << annotation .RealAnnotation >>, value: "true"},
            JSONPatch{op: "add", path: << annotation "kustomize.toolkit.fluxcd.io/ssa" >>, value: "Ignore"}
          ] :
          request.options.?fieldManager.orValue("") in << cel .Appliers >> ?
            << annotate >> + [JSONPatch{op: "add", path: << annotation .RulesAnnotation >>, value: << cel .Digest >>}] +
            object.?data.orValue({}).map(key, oldObject == null || !(key in oldObject.?data.orValue({})) || oldObject.data[key] != object.data[key],
              JSONPatch{op: "replace", path: "/data/" + jsonpatch.escapeKey(key),
                value: key.matches(<< cel .DocumentKey >>) ? << base64 .EmptyDocument >> : << base64 .Placeholder >>}) :
          []

    # What waits for a held object keeps a worker busy until it times out. So there
    # are more workers. New rules restart those of kustomize-controller; a restart
    # of helm-controller would fail the installations that are under way.
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          variables.kind != "Deployment" ? [] :
          (has(variables.spec.template.metadata.annotations) ? [] : [JSONPatch{op: "add", path: "/spec/template/metadata/annotations", value: {}}]) +
          (object.metadata.name == "helm-controller" ? [] :
            [JSONPatch{op: "add", path: "/spec/template" + << annotation .RulesAnnotation >>, value: << cel .Digest >>}]) + [
            JSONPatch{op: "add", path: "/spec/template/spec/containers/0/args",
              value: variables.spec.template.spec.containers[0].?args.orValue([]).filter(arg, !arg.startsWith("--concurrent=")) + ["--concurrent=50"]}
          ]

    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          variables.kind == "Secret" ? [] :
          << annotate >> + [JSONPatch{op: "add", path: << annotation .RulesAnnotation >>, value: << cel .Digest >>}]

    # Hold, or let go. What git itself suspends is left alone.
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          variables.kind in ["Secret", "Deployment"] || variables.suspended && !variables.wasHeld ? [] :
          variables.reason != "" ? [
            JSONPatch{op: "add", path: << annotation .HeldAnnotation >>, value: variables.reason},
            variables.isOperators ? JSONPatch{op: "add", path: << annotation "fluxcd.controlplane.io/reconcile" >>, value: "disabled"} :
              JSONPatch{op: "add", path: "/spec/suspend", value: true}
          ] :
          variables.wasHeld ? [
            JSONPatch{op: "remove", path: << annotation .HeldAnnotation >>},
            variables.isOperators ? JSONPatch{op: "add", path: << annotation "fluxcd.controlplane.io/reconcile" >>, value: "enabled"} :
              JSONPatch{op: "add", path: "/spec/suspend", value: false}
          ] :
          []

    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          !variables.pinned ? [] : [
<<- with .Pin.Address >>
            JSONPatch{op: "add", path: "/spec/url", value: << cel . >>},
            JSONPatch{op: "add", path: "/spec/provider", value: "generic"},
<<- end >>
            JSONPatch{op: "add", path: << annotation .PinnedAnnotation >>, value: variables.followed},
            JSONPatch{op: "add", path: "/spec/ref", value: << cel .PinnedRef >>}
          ]
<<- if .PlaysK3s >>

    # The Traefik of k3s is not there to be waited for.
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          variables.kind != "Kustomization" || !has(variables.spec.healthChecks) ? [] : [
            JSONPatch{op: "add", path: "/spec/healthChecks", value: variables.spec.healthChecks.filter(each,
              !(each.kind == "Deployment" && each.name == "traefik" && each.?namespace.orValue("") == "kube-system"))}
          ]
<<- end >>

    # Patches take the place of decryption.
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          !variables.decrypts ? [] :
          (has(variables.spec.decryption) ? [JSONPatch{op: "remove", path: "/spec/decryption"}] : []) + [
            JSONPatch{op: "add", path: "/spec/patches", value:
              dyn(variables.spec.?patches.orValue([]).filter(each, !each.patch.startsWith(<< cel .PatchHeader >>))) + dyn(<< cel .CommonPatches >>)}
          ]
<<- range $key, $patches := .OwnPatches >>
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          variables.key != << cel $key >> || !variables.decrypts ? [] :
          << cel $patches >>.map(each, JSONPatch{op: "add", path: "/spec/patches/-", value: each})
<<- end >>
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: << .Name >>
spec:
  policyName: << .Name >>
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: << .Name >>
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  variables:
    - name: containers
      expression: dyn(object.spec.containers) + dyn(object.spec.?initContainers.orValue([]))
    - name: volumes
      expression: dyn(object.spec.?volumes.orValue([]))
    - name: guarded
      expression: |-
        << keys .Guarded >>.filter(key, key.startsWith("Secret/" + request.namespace + "/")).map(key, key.split("/")[2])
  validations:
    - message: << .Refusal >> (rules << .Digest >>)
      expression: |-
        !variables.containers.exists(container,
          container.?env.orValue([]).exists(each, each.?valueFrom.?secretKeyRef.?name.orValue("") in variables.guarded) ||
          container.?envFrom.orValue([]).exists(each, each.?secretRef.?name.orValue("") in variables.guarded)) &&
        !variables.volumes.exists(volume,
          volume.?secret.?secretName.orValue("") in variables.guarded ||
          volume.?projected.?sources.orValue([]).exists(each, each.?secret.?name.orValue("") in variables.guarded))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: << .Name >>
spec:
  policyName: << .Name >>
  validationActions: [Deny]
