"""The jobs that a repository's CI runs on a change."""
