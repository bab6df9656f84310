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


def in_words(seconds: float) -> str:
    """The two largest units: `45s`, `3m 07s`, `2h 05m`, `3d 04h`."""
    whole = max(0, round(seconds))
    for unit, size, lesser, lesser_size in (("d", 86_400, "h", 3600), ("h", 3600, "m", 60)):
        if whole >= size:
            return f"{whole // size}{unit} {whole % size // lesser_size:02}{lesser}"
    return f"{whole // 60}m {whole % 60:02}s" if whole >= 60 else f"{whole}s"
