apiVersion: v1
kind: Namespace
metadata:
  name: pilotlight-backup
  labels:
    # Its workers mount the volumes' folders, and pause processes of other pods.
    pod-security.kubernetes.io/enforce: privileged
