"""GitLab's pipeline."""

import re
from collections.abc import Iterator
from typing import Any

from foreman.onboarding.detect.ci.job import Job, carried, literal
from foreman.onboarding.detect.folder import Folder, Table, listed, table
from foreman.onboarding.detect.shell import Command, commands_in

FILE = ".gitlab-ci.yml"

_DEEPEST = 5
_SHIPS = re.compile(r"deploy|release|publish|^pages$")
_NOT_FOR_A_CHANGE = re.compile(
    r"""^\$CI_COMMIT_TAG(?! *== *null)|== *["'](?:schedule|web|trigger)"""
    r"|\$CI_COMMIT_(?:BRANCH|REF_NAME) *=="
)


def jobs(top: Folder) -> Iterator[Job]:
    pipeline = top.document(FILE)
    for entry in listed(pipeline.get("include")):
        if isinstance(path := entry if isinstance(entry, str) else table(entry).get("local"), str):
            pipeline = top.document(path.lstrip("/")) | pipeline
    shared = literal(table(pipeline, "variables"))
    everywhere = {key: pipeline[key] for key in ("before_script", "services") if key in pipeline}
    for name, written in pipeline.items():
        job = everywhere | table(pipeline, "default") | _extended(table(written), pipeline)
        if name.startswith(".") or "script" not in job or not _counts(name, job):
            continue
        own = literal(table(job, "variables"))
        script = "\n".join(_lines([job.get("before_script"), job["script"]], pipeline))
        known = shared | own | {"CI_PROJECT_DIR": "."}
        commands = commands_in(script, Command((), carried(shared, own)), known)
        images = (str(table(it).get("name") or it) for it in listed(job.get("services")))
        services = [it.rpartition("/")[2].partition(":")[0] for it in images]
        # Variables that the project's settings hold are not in the file, but their use may be.
        used = re.findall(r"\$\{?(\w*(?:TOKEN|SECRET|PASSWORD|_KEY)\w*)", str(job.get("variables")))
        has_secrets = bool({"secrets", "id_tokens"} & job.keys() or set(used) - known.keys())
        yield Job(FILE, name, commands, shares_secrets=has_secrets, services=services)


def _extended(job: Table, pipeline: Table, depth: int = 0) -> Table:
    parents = [pipeline.get(str(it)) for it in listed(job.get("extends"))] + listed(job.get("<<"))
    merged: Table = {}
    inherited = (_extended(table(it), pipeline, depth + 1) for it in parents[:10])
    for part in (*(inherited if depth < _DEEPEST else ()), job):
        merged |= part | {"variables": table(merged, "variables") | table(part, "variables")}
    return merged


def _counts(name: str, job: Table) -> bool:
    rules = [it for it in listed(job.get("rules")) if table(it).get("when") != "never"]
    only = listed(table(job.get("only")).get("refs") or job.get("only"))
    return (
        _must_pass(job)
        and not ({"environment", "release"} & job.keys() or _SHIPS.search(f"{job.get('stage')}"))
        and not _SHIPS.search(name)
        and (not rules or any(_must_pass(table(it)) for it in rules))
        and (not only or any(it in ("merge_requests", "branches") or table(it) for it in only))
    )


def _must_pass(part: Table) -> bool:
    choices = str(part.get("if") or "").split("||")
    return (
        str(part.get("allow_failure")).lower() != "true"
        and part.get("when") not in ("manual", "never", "on_failure")
        and not all(_NOT_FOR_A_CHANGE.search(it.strip()) for it in choices)
    )


def _lines(value: Any, pipeline: Table, depth: int = 0) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list) and depth < _DEEPEST:
        # `!reference [.job, script]`, whose tag the reader drops.
        if len(value) == 2 and str(value[1]) in (job := table(pipeline, str(value[0]))):
            value = [job[value[1]]]
        for it in value:
            yield from _lines(it, pipeline, depth + 1)
