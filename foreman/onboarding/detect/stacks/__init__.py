"""How each language's projects are installed and started, and usually checked."""
