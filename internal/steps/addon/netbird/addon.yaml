description: The NetBird operator, to reach the cluster from a NetBird network
# Its flags are those of `up` too, so Options has them.
parts:
  - {name: netbird, folder: app}
