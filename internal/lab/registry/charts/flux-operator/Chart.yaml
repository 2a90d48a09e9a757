apiVersion: v2
name: flux-operator
description: The lab's stand-in for the Flux Operator's chart.
version: 0.0.0 # stamped when it is served
kubeVersion: ">=1.22.0-0"
