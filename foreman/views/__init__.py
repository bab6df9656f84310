"""Read-only answers for the API and the Dashboard."""
