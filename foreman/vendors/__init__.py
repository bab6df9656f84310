"""One turn protocol, and the coding agents that speak it."""
