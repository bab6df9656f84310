"""A sandbox's own network, and its ways out."""
