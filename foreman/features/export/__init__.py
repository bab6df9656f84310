"""A feature run as its commands show it."""
