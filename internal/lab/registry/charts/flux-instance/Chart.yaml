apiVersion: v2
name: flux-instance
description: The lab's stand-in for the chart that wraps a FluxInstance.
version: 0.0.0 # stamped when it is served
