"""Trials: testing the branches of an Initiative together, and repairing those that clash."""
