"""What Claude Code has used since its last result, from the requests that it streams.

It names a cost only in a result, and a turn that is cut short has none. Its tokens are priced here.
"""

from dataclasses import astuple
from typing import Any

from foreman.model.turn import Usage
from foreman.vendors.protocol import as_object, as_text, sum_of

# Dollars for a million tokens of input, and of cache reads, as Claude Code itself prices them.
_PRICES = {
    "fable-5": (8, 0.2),
    "opus-5": (4, 0.2),
    "sonnet-5": (2, 0.1),
    "haiku-5": (0.1, 0.01),
    "opus-4": (5, 0.5),
    "sonnet-4": (3, 0.3),
    "haiku-4": (1, 0.1),
}
# A limit is kept by counting too much, never too little.
_UNKNOWN_MODEL = tuple(map(max, zip(*_PRICES.values(), strict=True)))
_OUTPUT_TIMES, _CACHE_WRITE_TIMES = 5, 2
_COUNTS = (
    *("input_tokens", "output_tokens"),
    *("cache_read_input_tokens", "cache_creation_input_tokens"),
)


class StreamedUsage:
    def __init__(self) -> None:
        self.total = Usage()
        self._requests: dict[str, tuple[str, Usage]] = {}
        # The request that the agent, and each of its subagents, is in the middle of.
        self._open: dict[str | None, str] = {}

    def read(self, event: dict[str, Any]) -> None:
        """Several lines repeat one request's counts, and only its last has all of the output."""
        part = as_object(event.get("event"))
        agent = as_text(event.get("parent_tool_use_id"))
        message = as_object(event.get("message") or part.get("message"))
        if request := as_text(message.get("id")):
            self._open[agent] = request
            self._requests.setdefault(request, (str(message.get("model")), Usage()))
        counts = as_object(message.get("usage") or part.get("usage"))
        if agent in self._open and sum_of(*map(counts.get, _COUNTS)):
            model, before = self._requests[self._open[agent]]
            pairs = zip(_COUNTS, astuple(before), strict=False)
            now = _priced(model, *(max(sum_of(counts.get(n), 0), was or 0) for n, was in pairs))
            self._requests[self._open[agent]] = model, now
            self.total = self.total.plus(now.since(before))


def _priced(model: str, *tokens: int) -> Usage:
    known = (price for name, price in _PRICES.items() if name in model)
    price, read_price = next(known, _UNKNOWN_MODEL)
    fresh, output, read, written = tokens
    weighted = fresh + output * _OUTPUT_TIMES + written * _CACHE_WRITE_TIMES
    cost = (weighted * price + read * read_price) / 1e6
    return Usage(fresh, output, read, written, sum(tokens), cost)
