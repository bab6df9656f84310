"""The Run Recipe."""
