"""Getting a Workspace ready, keeping its work safe, and tearing it down."""
