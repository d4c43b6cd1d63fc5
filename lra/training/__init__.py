"""What happens inside a worker process: building, training, scoring and timing one model."""
