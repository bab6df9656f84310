"""Publishing pull requests, polling them, merges and repairs."""
