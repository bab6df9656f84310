"""Postgres: the connection, the tables, their migrations and the outbox."""
