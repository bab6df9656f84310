"""What counts as a secret, finding one in a file, and taking one out of output."""
