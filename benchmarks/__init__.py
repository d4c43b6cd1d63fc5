"""This project timed beside its peers. Run each as `python -m benchmarks.NAME`."""
