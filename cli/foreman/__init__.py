"""The commands under `opsee foreman`."""
