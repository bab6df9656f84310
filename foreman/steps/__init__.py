"""What a host does with a Dispatch."""
