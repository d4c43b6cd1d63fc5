"""Planning cells, running each in a process of its own, and keeping their records."""
