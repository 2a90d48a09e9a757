apiVersion: v2
name: cert-manager
description: Stands in for the chart of cert-manager.
version: 0.0.0 # stamped when it is served
