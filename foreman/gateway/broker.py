"""A host's connection to Redis. It never learns the password, and may only do what Celery does."""

import re
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import redis
import structlog

from foreman.broker import redis_client
from foreman.gateway.sockets import Garbled

log = structlog.get_logger()

Command = Sequence[bytes]

_MOST_BYTES = 1 << 20
_COUNT = re.compile(rb"([*$])(\d{1,7})\r\n")
# Celery adds a priority to a queue's name, and keeps a set of bindings beside it.
_OURS = re.compile(
    rb"(_kombu\.binding(_permanent)?\.)?"
    rb"(control|(account|host)\.[\w.-]+|celeryev|([\w@.-]+\.)?celery\.pidbox)(\x06\x16\d)?"
)
_EVENTS = re.compile(rb"/\d+\.celeryev(/.*)?")
_QUESTIONS = re.compile(rb"/\d+\.celery\.pidbox")
# For each command, which of its words name a key or a channel, and what those may be.
_FIRST, _ALL, _NONE = slice(1, 2), slice(1, None), slice(0, 0)
_ALLOWED = {
    **dict.fromkeys((b"PING", b"MULTI", b"EXEC", b"DISCARD", b"PUNSUBSCRIBE"), (_NONE, _OURS)),
    **dict.fromkeys((b"LPUSH", b"RPUSH", b"LLEN", b"SADD", b"SREM", b"SMEMBERS"), (_FIRST, _OURS)),
    **dict.fromkeys((b"EXISTS", b"DEL"), (_ALL, _OURS)),
    b"BRPOP": (slice(1, -1), _OURS),
    b"PUBLISH": (_FIRST, _EVENTS),
    b"PSUBSCRIBE": (_ALL, _QUESTIONS),
}
# Redis answers this with an error, in its place among the other answers.
_REFUSED = [b"NOT-FOR-A-HOST"]


class Commands:
    """What a host sends, a whole command at a time."""

    def __init__(self) -> None:
        self._unread = b""

    def first(self, client: socket.socket) -> Command:
        while not (command := self._next()):
            if not (data := client.recv(4096)):
                raise Garbled("it hung up")
            self._unread += data
        return command

    def vet(self, data: bytes) -> bytes:
        self._unread += data
        return b"".join(_packed(vetted(command)) for command in iter(self._next, None))

    def _next(self) -> Command | None:
        if len(self._unread) > _MOST_BYTES:
            raise Garbled("its command is too long")
        if not (parsed := _parse(self._unread)):
            return None
        command, self._unread = parsed
        return command


def password_in(greeting: Command) -> str:
    """Of `AUTH name password`, or `HELLO version AUTH name password`."""
    return greeting[-1].decode(errors="replace") if b"AUTH" in greeting[:3] else ""


def vetted(command: Command) -> Command:
    name = command[0].upper()
    if name == b"SELECT":  # the gateway has chosen the database
        return [b"ECHO", b"OK"]
    named, pattern = _ALLOWED.get(name, (None, _OURS))
    if named and all(map(pattern.fullmatch, command[named])):
        return command
    if name != b"CLIENT":  # with which a library introduces itself, and can do without
        log.warning("gateway.refused", command=b" ".join(command[:2])[:80].decode(errors="replace"))
    return _REFUSED


@contextmanager
def opened(url: str, greeting: Command) -> Iterator[socket.socket]:
    """Signed in by the library, which knows every form of the URL. Its next answer is the one
    that the host's greeting waits for."""
    with redis_client(url) as client:
        try:
            connection = client.connection_pool.get_connection()
        except redis.RedisError as error:
            raise Garbled(f"Redis is unavailable: {error}") from None
        server: socket.socket = connection._sock
        is_hello = greeting[0].upper() == b"HELLO"
        server.sendall(_packed(greeting[:2] if is_hello else [b"ECHO", b"OK"]))
        yield server


def refusal(said: str) -> bytes:
    """Of the kind after which Celery connects again."""
    return b"-NOAUTH %s\r\n" % said.encode()


def _parse(data: bytes) -> tuple[Command, bytes] | None:
    """The first command and the rest, or None if it is not all there."""
    if not (head := _count(data, 0, b"*")):
        return None
    (count, at), words = head, []
    if not 0 < count <= 4096:
        raise Garbled("its command has an impossible length")
    for _ in range(count):
        if not (head := _count(data, at, b"$")) or (at := sum(head) + 2) > len(data):
            return None
        words.append(data[head[1] : at - 2])
    return words, data[at:]


def _count(data: bytes, at: int, mark: bytes) -> tuple[int, int] | None:
    """The number on the line there, and where the next line starts."""
    if (match := _COUNT.match(data, at)) and match[1] == mark:
        return int(match[2]), match.end()
    if match or len(data) - at >= 10:
        raise Garbled("it is no Redis command")
    return None


def _packed(command: Command) -> bytes:
    words = (b"$%d\r\n%s\r\n" % (len(word), word) for word in command)
    return b"*%d\r\n%s" % (len(command), b"".join(words))
