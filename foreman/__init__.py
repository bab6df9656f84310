"""The Foreman as a library: everything but the queue and the command line."""
