"""What is known of a pushed change, and whether that makes it ready."""
