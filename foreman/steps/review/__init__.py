"""The Reviewer: a second agent, which reads a change that has passed its other checks."""
