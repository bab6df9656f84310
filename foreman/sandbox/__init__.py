"""Confining the commands that run an agent, or the code that it wrote."""
