"""The built-in tracker: projects, Initiatives, submits, edits and memory."""
