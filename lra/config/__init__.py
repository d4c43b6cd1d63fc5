"""From presets, config files and flags to a checked description of what to run."""
