"""Accounts and hosts, and what a host lends or refuses to a command."""
