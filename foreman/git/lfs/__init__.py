"""Git LFS. The host alone talks to the server, and agents borrow from its store."""
