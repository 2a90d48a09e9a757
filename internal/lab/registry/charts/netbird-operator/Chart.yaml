apiVersion: v2
name: netbird-operator
description: The lab's stand-in for the NetBird operator's chart.
version: 0.0.0 # stamped when it is served
