"""Where a Task stands and why, and its past."""
