"""What every attention shares: the base class, the registry and the encoder around it."""
