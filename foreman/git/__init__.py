"""Mirrors and Workspaces, and the only way the Foreman runs git."""
