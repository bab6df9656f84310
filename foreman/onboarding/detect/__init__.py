"""The commands that a repository's own files give for installing, checking and starting it."""
