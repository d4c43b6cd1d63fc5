"""The same model as people usually write it, in plain JAX and in PyTorch."""
