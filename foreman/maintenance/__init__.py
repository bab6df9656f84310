"""Retention, `doctor`, and checks of a Run Recipe."""
