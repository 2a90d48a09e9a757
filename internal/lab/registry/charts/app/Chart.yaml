apiVersion: v2
name: app
description: A workload for scenarios.
version: 0.0.0 # stamped when it is served
