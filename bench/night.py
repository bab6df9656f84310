"""A night on a project with a real install, against `xargs` doing the same by hand."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench.lab import ROOT, Lab, plan
from bench.results import Line, timed, within

_TASKS, _CAP, _TURN_SECONDS = 20, 2, 10
_AGENT = """
began=$(date +%s.%N)
sleep {seconds}
echo "{comment} $began" > "{sources}/task_${{FOREMAN_TASK_KEY#task-}}.{suffix}"
echo "$began $(date +%s.%N)" >> {stamps}
"""
_BY_HAND = """
for try in 1 2 3; do git -C project worktree add -q -B "hand-$1" "../trees/$1" main && break; done
cd "trees/$1"
{install}
FOREMAN_TASK_KEY=$1 {agent}
{gate}
git add . && git commit -qm "Task $1" && git push -q ../../project.git "hand-$1"
"""
# How this machine reaches its package registries.
_SETTINGS = (".npmrc", ".config/uv/uv.toml")
_VARIABLES = ("UV_", "NPM_CONFIG_", "SSL_CERT_", "NODE_EXTRA_CA", "HTTP_", "HTTPS_", "NO_PROXY")


@dataclass(frozen=True)
class Project:
    """A folder of `projects/`. Its lock file is made afresh, since that names a registry."""

    name: str
    lock: str
    install: str
    gate: str
    sources: str
    suffix: str
    comment: str


NODE = Project("node", "npm install --package-lock-only", "npm ci", "npm test", "src", "js", "//")
UV = Project("uv", "uv lock", "uv sync --frozen", ".venv/bin/pytest -q", "src/shop", "py", "#")


def measure(project: Project, lab: Lab) -> Iterator[Line]:
    _publish(project, lab)
    stamps = lab.path / "out" / "stamps"
    agent = lab.script(
        "agent", _AGENT.format(**vars(project), seconds=_TURN_SECONDS, stamps=stamps)
    )
    one = lab.script("one", _BY_HAND.format(**vars(project), agent=agent))
    lab.shell(f"cp -r project warm && cd warm && {project.install}")
    baseline = timed(lambda: lab.shell(f"seq {_TASKS} | xargs -n1 -P{_CAP} {one}"))
    theirs = _turns(stamps)

    lab.add_account(agent, _CAP)
    lab.host("north")
    lab.submit(plan("Warm up", 1), "--wait")
    _turns(stamps)
    ours = timed(lambda: lab.submit(plan("Work", _TASKS), "--wait"))
    turns, installs = (
        _turns(stamps),
        lab.number("SELECT count(*) FROM events WHERE kind = 'install'"),
    )

    busy, gap = _busy(turns), median(_gaps(turns))
    yield Line("Slots busy, against `xargs`", busy, _busy(theirs), "%", "≥ 90%", busy >= 90)
    yield within(0.6, "The whole night, against `xargs`", ours, baseline, "s")
    yield Line("Installs, against `xargs`", installs, _TASKS, "runs", "1", installs == 1)
    what = "One agent's exit to the next one's start, p50, against `xargs`"
    yield Line(what, gap, median(_gaps(theirs)), "ms", "≤ 100 ms", gap <= 100)


def _publish(project: Project, lab: Lab) -> None:
    for name in (it for it in _SETTINGS if (Path.home() / it).is_file()):
        (lab.path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path.home() / name, lab.path / name)
    lab.env |= {k: v for k, v in os.environ.items() if k.upper().startswith(_VARIABLES)}
    lab.env["PATH"] += f"{os.pathsep}{ROOT / '.tools/conda/bin'}"
    shutil.copytree(ROOT / "bench" / "projects" / project.name, lab.path / "project")
    lab.shell(f"""
        cd project && {project.lock} && git init -q -b main && git add . &&
        git commit -qm Begin && git clone -q --bare . ../project.git
    """)
    lab.remote = str(lab.path / "project.git")


def _turns(stamps: Path) -> list[tuple[float, float]]:
    """When each began and ended."""
    pairs = map(str.split, stamps.read_text().splitlines())
    stamps.unlink()
    return [(float(began), float(ended)) for began, ended in pairs]


def _busy(turns: list[tuple[float, float]]) -> float:
    span = max(ended for _, ended in turns) - min(turns)[0]
    return 100 * sum(ended - began for began, ended in turns) / (_CAP * span)


def _gaps(turns: list[tuple[float, float]]) -> list[float]:
    """Once the Slots are full, the nth start follows from the nth end."""
    starts, ends = (sorted(times) for times in zip(*turns, strict=True))
    return [1000 * (start - end) for start, end in zip(starts[_CAP:], ends, strict=False)]
