"""A host's own reasons for taking no work."""

import shutil
from pathlib import Path


def unfitness(
    directory: Path, min_free_mb: int, full: Path | None, *, consuming: bool
) -> str | None:
    if not consuming:
        return (
            "it has stopped reading its queues. If that lasts, check its connection to the fleet."
        )
    if shutil.disk_usage(directory).free < min_free_mb * 1024**2:
        return (
            f"it has less than {min_free_mb:,} MB of free disk at {directory}. Make room, as with "
            "`opsee foreman gc`, or lower OPSEE_MIN_FREE_DISK_MB."
        )
    if full:
        return f"its disk at {full} is full. Make room, as with `opsee foreman gc`."
    return None
