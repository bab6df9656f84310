"""Log lines for the long-running processes: a stable event name, then fields."""

import logging
import sys

import structlog


def log_to_stderr() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(name)s: %(message)s")
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", key="at"),
            structlog.processors.format_exc_info,
            # Values are written as Python literals, so an agent's text cannot drive a terminal.
            structlog.processors.KeyValueRenderer(key_order=["at", "level", "event"]),
        ],
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
