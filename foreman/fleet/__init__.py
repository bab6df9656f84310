"""Accounts, hosts and code hosts."""
