description: The NetBird operator, to reach the cluster from a NetBird network
# Its flags are those of `up` too, so Options has them.
extensions: [netbird-network, "netbird.*"]
parts:
  - {name: netbird, folder: app}
