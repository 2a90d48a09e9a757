apiVersion: v2
name: cilium
description: A network plug-in for scenarios.
version: 0.0.0 # stamped when it is served
