"""What the Foreman finds out about a change by code: whether its checks are honest."""
