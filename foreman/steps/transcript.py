"""A turn's output, stored in Postgres as it arrives."""

from collections import deque
from contextlib import suppress
from typing import Self
from uuid import UUID

from foreman.errors import Unavailable
from foreman.guard.program import now
from foreman.queue.record import turns
from foreman.steps.job import Job

MAX_CHARS = 64 * 1024 * 1024
_CHUNK_CHARS = 1024 * 1024
_FLUSH_SECONDS = 1.0
_CUT = "[The transcript is cut here. The turn went on.]\n"


class TranscriptWriter:
    def __init__(self, job: Job, turn_id: UUID, *, own_session: bool) -> None:
        self._own_session = own_session
        self._job = job
        self._turn_id = turn_id
        self._lines: list[str] = []
        self._room = self._room_when_flushed = MAX_CHARS
        # A chunk keeps its position until it is stored, so sending it twice is harmless.
        self._unstored: deque[str] = deque()
        self._position = 0
        self._flush_at = now() + _FLUSH_SECONDS

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._job.lease.held and not self._flush():
            self._job.record(lambda _: None)  # returns when the database is back
            self._flush()

    def line(self, text: str) -> None:
        if self._room > 0:
            self._lines.append(text[: self._room] + "\n")
            self._room -= len(text) + 1
            if self._room <= 0:
                self._lines.append(_CUT)

    def session(self, session_id: str) -> None:
        claim, own = self._job.claim, self._own_session
        self._job.record(
            lambda c: turns.name_session(c, claim, self._turn_id, session_id, own_session=own)
        )

    def poll(self) -> None:
        full = self._room_when_flushed - self._room >= _CHUNK_CHARS
        if now() >= self._flush_at or (full and not self._unstored):
            self._flush()
            self._flush_at = now() + _FLUSH_SECONDS

    def _flush(self) -> bool:
        """Whether all is stored. An outage never stops the turn: the text waits here."""
        text = "".join(self._lines)
        self._lines.clear()
        self._room_when_flushed = self._room
        self._unstored.extend(text[i : i + _CHUNK_CHARS] for i in range(0, len(text), _CHUNK_CHARS))
        with suppress(Unavailable):
            while self._unstored:
                with self._job.host.database.transaction() as connection:
                    turns.append_transcript(
                        connection,
                        self._job.claim,
                        self._turn_id,
                        self._position,
                        self._unstored[0],
                    )
                self._unstored.popleft()
                self._position += 1
        return not self._unstored
