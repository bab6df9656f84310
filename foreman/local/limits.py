"""The limits of a process that serves many connections."""

import resource

_FILES = 10_000


def allow_more_files() -> None:
    """Each connection that it passes on takes two or three, and many systems start with 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < (wanted := _FILES if hard < 0 else min(hard, _FILES)):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
