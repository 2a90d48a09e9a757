apiVersion: v2
name: kubernetes-operator
description: The lab's stand-in for the NetBird operator's former chart.
version: 0.0.0 # stamped when it is served
