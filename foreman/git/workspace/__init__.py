"""The git side of a Workspace, where an agent can have left anything."""
