"""What runs on a machine: a Worker host, the embedded servers and their supervisor."""
