"""The command line. Each command imports what it needs when called, so `--help` is instant."""
