# Flux itself, and the repository that it follows.
apiVersion: fluxcd.controlplane.io/v1
kind: FluxInstance
metadata:
  name: flux
  namespace: flux-system
  annotations:
    fluxcd.controlplane.io/reconcileTimeout: 15m
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  distribution:
    # renovate: datasource=github-releases depName=fluxcd/flux2
    version: 2.9.5
    registry: ghcr.io/fluxcd
  components:
    - source-controller
    - kustomize-controller
    - helm-controller
    - notification-controller
  cluster:
    type: kubernetes
    size: small
  sync:
    kind: GitRepository
    url: https://git.example.com/home/fleet
    ref: refs/heads/main
    path: ./clusters/home
  kustomize:
    patches:
      - target:
          kind: Kustomization
        patch: |
          # Decrypt sops files with the cluster's age key.
          - op: add
            path: /spec/decryption
            value:
              provider: sops
              secretRef:
                name: sops-age
      - target:
          kind: Kustomization
        patch: |
          # Keep the workloads if the sync is ever removed.
          - op: add
            path: /spec/deletionPolicy
            value: Orphan
