"""Child processes that cannot outlive their owner or its lease."""
