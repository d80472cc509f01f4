"""What every backend shares: the parameters, the state, the exact distance and the cluster ids."""
