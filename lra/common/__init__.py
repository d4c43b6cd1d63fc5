"""Small pieces that the harness, the models and the tasks all use. Nothing here loads JAX."""
