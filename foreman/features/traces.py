"""A caller's W3C trace context, checked and turned into the variables that agents are given."""

import re

from foreman.errors import BadInput

_SPAN = r"(?!0{16})[0-9a-f]{16}"
_TRACEPARENT = re.compile(rf"00-((?!0{{32}})[0-9a-f]{{32}})-({_SPAN})-[0-9a-f]{{2}}")
_MEMBER = r"[a-z0-9][a-z0-9_*/@-]*=[ -+\--<>-~]+"
_TRACESTATE = re.compile(rf"{_MEMBER}(,[ \t]*{_MEMBER})*")
_MAX_TRACESTATE_CHARS = 512


def ids_in(traceparent: str) -> dict[str, str] | None:
    match = _TRACEPARENT.fullmatch(traceparent.strip().lower())
    return {"trace_id": match[1], "parent_span_id": match[2]} if match else None


def variables(traceparent: str, tracestate: str, parent_span_id: str) -> dict[str, str]:
    ids, span = ids_in(traceparent), parent_span_id.strip().lower()
    if traceparent and not ids:
        raise BadInput("--traceparent must be 00-TRACE-SPAN-FLAGS, of 32, 16 and 2 hex digits.")
    if span and not re.fullmatch(_SPAN, span):
        raise BadInput("--parent-span-id must be 16 hex digits, and not all zeros.")
    if ids and span not in ("", ids["parent_span_id"]):
        raise BadInput("--parent-span-id and --traceparent name different spans.")
    if len(tracestate) > _MAX_TRACESTATE_CHARS or not _TRACESTATE.fullmatch(tracestate or "a=b"):
        raise BadInput("--tracestate must be key=value pairs, comma-separated, in 512 characters.")
    standard = {"TRACEPARENT": traceparent.strip().lower(), "TRACESTATE": tracestate}
    ours = standard | {"PARENT_SPAN_ID": ids["parent_span_id"] if ids else span}
    every = standard | {f"FEATURE_FACTORY_{name}": value for name, value in ours.items()}
    return {name: value for name, value in every.items() if value}
