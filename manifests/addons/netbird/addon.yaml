description: The NetBird operator, to reach the cluster from a NetBird network
