"""Log lines for the long-running processes: a stable event name, then fields."""

import logging
import os
import sys
from contextlib import suppress
from typing import TextIO, cast

import structlog
from structlog.typing import Processor


class _Stderr:
    """A line that a full disk has no room for is dropped, and the process goes on."""

    def write(self, line: str) -> None:
        with suppress(OSError):
            os.write(sys.stderr.fileno(), line.encode(errors="backslashreplace"))

    def flush(self) -> None:
        pass


def log_to_stderr() -> None:
    """One JSON object a line, unless a person is reading. Libraries' warnings too."""
    fields: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", key="at"),
        structlog.processors.format_exc_info,
    ]
    # Both escape control characters, so an agent's text cannot drive a terminal.
    render: Processor = (
        structlog.processors.KeyValueRenderer(key_order=["at", "level", "event"])
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer()
    )
    writer = structlog.WriteLoggerFactory(cast(TextIO, _Stderr()))
    structlog.configure([*fields, render], logger_factory=writer)
    handler = logging.StreamHandler()
    foreign = [structlog.stdlib.add_logger_name, *fields]
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(render, foreign_pre_chain=foreign))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
