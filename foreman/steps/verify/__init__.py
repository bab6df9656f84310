"""Trying a pushed commit in a browser."""
