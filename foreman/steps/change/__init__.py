"""Changing a Task's branch: the turn, the Hand-off and the Gates."""
