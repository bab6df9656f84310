"""Lengths of time as people write them, such as `90s`, `1.5h` or `20 m`."""

import re

_MILLISECONDS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_DURATION = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?)(?: ?(ms|s|m|h|d))?")


def read_duration(written: str, *, bare: str | None, unit: str = "s") -> float | None:
    """How many of `unit` it is. `bare` is the unit of a number that has none, if that will do."""
    match = _DURATION.fullmatch(written.lower())
    if not match or not (given := match[2] or bare):
        return None
    return float(match[1]) * (_MILLISECONDS[given] / _MILLISECONDS[unit])
