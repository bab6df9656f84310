"""`opsee factory`."""
