# What a backup runs. Start reading at run.sh.
apiVersion: v1
kind: ConfigMap
metadata:
  name: backup-scripts
  namespace: pilotlight-backup
  annotations:
    # The variables in here are the shell's, and not for Flux to fill in.
    kustomize.toolkit.fluxcd.io/substitute: disabled
data:
{{ indent 2 (.Get "scripts") }}
