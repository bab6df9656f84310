"""The `opsee` command."""
