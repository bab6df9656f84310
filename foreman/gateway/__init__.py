"""The fleet's one TCP port: TLS, and then the API, Postgres or Redis."""
