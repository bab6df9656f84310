"""What a host does for a feature run."""
