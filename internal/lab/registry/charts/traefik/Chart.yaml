apiVersion: v2
name: traefik
description: Stands in for the chart of Traefik.
version: 0.0.0 # stamped when it is served
