"""Installing once for each host, and giving each Workspace a copy of its own."""
