"""The spec that a planning tool keeps beside its list of tasks."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cli.default_branch import pushed_path
from cli.plan_file import path_of
from foreman.api.generated import runs_pb2 as pb

# By the plan's own name, and with the most telling first.
_SPECS = {
    "tasks.md": (
        *("spec.md", "requirements.md", "bugfix.md", "proposal.md", "specs/*/spec.md"),
        *("plan.md", "design.md", "data-model.md"),
    ),
    "tasks.json": ("prd.md", "prd.txt", "../docs/prd.md", "../docs/prd.txt"),
    "prd.json": ("prd.md", "spec.md"),
}
_OTHERWISE = ("spec.md", "requirements.md", "prd.md")
_MOST_FILES = 20
_MOST_BYTES = 100_000


def specs_beside(plan: Path, repository: str) -> Iterator[pb.NearbyFile]:
    folder = plan.absolute().parent.resolve()
    patterns = _SPECS.get(plan.name.lower(), _OTHERWISE)
    found = (file for pattern in patterns for file in _matching(folder, pattern))
    for file in [it for it in found if it != folder / plan.name][:_MOST_FILES]:
        if path := pushed_path(file, repository):
            yield pb.NearbyFile(path=path, pushed=True)
        else:
            with suppress(OSError), file.open("rb") as opened:
                yield pb.NearbyFile(path=path_of(file), content=opened.read(_MOST_BYTES))


def _matching(folder: Path, pattern: str) -> list[Path]:
    """In any letter case. A link is left out, as it could lead to any file on this machine."""
    if pattern.startswith("../"):
        return _matching(folder.parent, pattern[3:]) if folder.parent.name == ".taskmaster" else []
    caseless = "".join(f"[{it}{it.upper()}]" if it.isalpha() else it for it in pattern)
    return [it for it in sorted(folder.glob(caseless)) if it.is_file() and it.resolve() == it]
