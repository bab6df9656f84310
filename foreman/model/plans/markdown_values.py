"""A field's value in Markdown, without the marks that people put around it."""

import re

from foreman.model.plans.commands import CODE_SPAN, command_in, without_prompt

_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")


def values_of(name: str, written: str) -> list[str]:
    written = written.strip()
    if name == "check":
        return [_command(written)]
    if name == "may_change":
        return _globs(written)
    return [written.replace("`", "").strip().removeprefix("[").removesuffix("]")]


def as_code(text: str) -> str:
    ticks = "`" * max([1, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"`{text}`" if len(ticks) == 1 else f"{ticks} {text} {ticks}"


def _command(written: str) -> str:
    if span := CODE_SPAN.fullmatch(written):
        return without_prompt(span["code"].strip())
    if "\n" in written:  # a fenced block, which is refused later if it is not a shell's
        return command_in(written) or written
    return without_prompt(_unquoted(written))


def _globs(written: str) -> list[str]:
    # Brackets are also a part of globs, as in app/[id].
    if listed := re.fullmatch(r"\[((?:[^\[\]]|\[[^\[\]]*\])*)\]", written):
        written = listed[1]
    globs = []
    for part in written.split(","):
        spans = [span["code"] for span in CODE_SPAN.finditer(part)]
        globs += spans or [_unescaped(_unquoted(part.replace("`", "").strip()))]
    return globs


def _unquoted(text: str) -> str:
    return text[1:-1] if _QUOTED.fullmatch(text) else text


def _unescaped(glob: str) -> str:
    """Formatters escape `*` and `_`. With no slash about, `tests\\*` is a path as on Windows."""
    is_windows = "/" not in glob and re.search(r"\w\\\*|\\[^*_]", glob)
    return glob if is_windows else re.sub(r"\\([*_\[\]])", r"\1", glob)
