"""The process of a Worker host."""
