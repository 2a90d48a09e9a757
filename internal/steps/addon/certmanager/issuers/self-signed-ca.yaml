apiVersion: cert-manager.io/v1
kind: ClusterIssuer
metadata:
  name: self-signed-ca
spec:
  # The CA comes from git: one that cert-manager made would be lost in a rebuild.
  ca:
    secretName: self-signed-ca
