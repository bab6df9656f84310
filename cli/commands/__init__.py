"""The commands directly under `opsee`."""
