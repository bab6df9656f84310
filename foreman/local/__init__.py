"""One machine's supervisor, servers, service units and backups."""
