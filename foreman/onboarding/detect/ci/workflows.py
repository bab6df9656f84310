"""The workflows of GitHub Actions, which Gitea and Forgejo share."""

import re
from collections import defaultdict
from collections.abc import Iterator

from foreman.onboarding.detect.ci.job import Job, carried, literal
from foreman.onboarding.detect.folder import Folder, Table, listed, table
from foreman.onboarding.detect.shell import Command, commands_in

_FOLDERS = (".github/workflows", ".gitea/workflows", ".forgejo/workflows")
# Actions that are a command by another name.
_ACTIONS = {
    "golangci/golangci-lint-action": "golangci-lint run {args}",
    "astral-sh/ruff-action": "ruff {args} {src}",
    "chartboost/ruff-action": "ruff {args} {src}",
    "psf/black": "black {options} {src}",
    "pre-commit/action": "pre-commit run",
    "actions-rs/cargo": "cargo {command} {args}",
    "actions-rs/clippy-check": "cargo clippy {args}",
    "gradle/gradle-build-action": "./gradlew {arguments}",
}
_NOT_FOR_A_CHANGE = re.compile(
    r"^\W*false\W*$|(?<!!)(?:failure|cancelled)\(\)|(?<!!)startsWith\(github\.ref|\.merged\b"
    r"|github\.ref(?:_name|_type)? *==|event_name *== *'(?:release|schedule|workflow_dispatch)"
    r"|== *'(?i:windows|macos|nightly)|(?<!!)(?:startsWith|contains)\([\w.]+, *'(?i:windows|macos)"
)
# A check passes without these, which are for reports and caches.
_SECRET = re.compile(
    r"secrets(?:\.|\[\W*)(?!\w*(?:CODECOV|COVERALLS|SONAR|TURBO|NX_|GRADLE|DEVELOCITY))(\w+)", re.I
)
_FOR_INSTALLS = re.compile(r"GITHUB_TOKEN|\w*(?:NPM|NODE_AUTH)\w*")
_MATRIX_VALUE = r"\$\{\{ *matrix\.([\w-]+) *\}\}"
_MATRIX_CHOICE = re.compile(rf"\b(?:run|make|yarn|pnpm|tox -e) [\w:-]*({_MATRIX_VALUE})")


def jobs(top: Folder) -> Iterator[Job]:
    """Those for pull requests, or with no such workflow, those for pushes to a branch."""
    files = [
        f"{folder}/{name}"
        for folder in _FOLDERS
        for name in sorted(top.at(folder).names)
        if name.lower().endswith((".yml", ".yaml"))
    ]
    workflows = {file: top.document(file) for file in files}
    proposed = [
        file for file in files if {"pull_request", "merge_group"} & _events(workflows[file])
    ]
    pushed = [file for file in files if "push" in _events(workflows[file])]
    for file in proposed + [it for it in pushed if it not in proposed and not _ships(it)]:
        for name, job in _runnable(workflows[file]):
            called = str(job.get("uses")).removeprefix("./")
            for inner_name, inner in _runnable(workflows.get(called, {})):
                yield _job(top, called, inner_name, workflows[called], inner)
            yield _job(top, file, name, workflows[file], job)


def _ships(file: str) -> bool:
    return bool(re.search(r"release|publish|deploy|pages|nightly|\bcd\.", file.lower()))


def _events(workflow: Table) -> set[str]:
    written = workflow.get("on")
    events = {str(it) for it in (written if isinstance(written, dict) else listed(written))}
    only_tags = {"tags", "branches"} & table(written, "push").keys() == {"tags"}
    only_closed = listed(table(written, "pull_request").get("types")) == ["closed"]
    return events - {"push" * only_tags, "pull_request" * only_closed}


def _runnable(workflow: Table) -> Iterator[tuple[str, Table]]:
    for name, written in table(workflow, "jobs").items():
        job = table(written)
        steps = list(map(table, listed(job.get("steps"))))
        elsewhere = re.match(r"windows|macos", str(job.get("runs-on")), re.IGNORECASE)
        # One that fetches another project tests that project.
        foreign = any("$" not in str(table(it, "with").get("repository", "$")) for it in steps)
        nightly = any(
            "nightly" in (str(it.get("uses")).partition("@")[2], table(it, "with").get("toolchain"))
            for it in steps
        )
        if _counts(job) and not (elsewhere or foreign or nightly or "environment" in job):
            yield name, job


def _counts(part: Table) -> bool:
    choices = str(part.get("if") or "").split("||")
    is_advice = str(part.get("continue-on-error")).lower() == "true"
    return not is_advice and not all(map(_NOT_FOR_A_CHANGE.search, choices))


def _job(top: Folder, file: str, name: str, workflow: Table, job: Table) -> Job:
    shared = literal(table(workflow, "env"))
    defaults = table(workflow, "defaults", "run") | table(job, "defaults", "run")
    steps = list(_steps(top, job))
    # Where the checkout was put, which for the Foreman is the top.
    checkouts = (it for it in steps if str(it.get("uses")).startswith("actions/checkout"))
    home = next((str(table(it, "with").get("path") or "") for it in checkouts), "")
    spelt_out = re.findall(r"\benv\.(\w+)", str(job))  # these are the workflow's own constants
    commands, with_secrets = list[Command](), list[Command]()
    for step in steps:
        settings = defaults | table(step, "with") | step
        if not re.match(r"bash|sh\b", str(settings.get("shell") or "sh")):
            continue
        own = literal(table(job, "env") | table(step, "env"))
        place = str(settings.get("working-directory") or ".")
        place = re.sub(r"^\$\{\{ *github\.workspace *\}\}", ".", place)
        place = top.at(f"./{place.removeprefix(home)}").path
        script = _for_each_choice(_script(step), table(job, "strategy", "matrix"))
        env = carried(shared, {name: it for name, it in own.items() if name not in spelt_out})
        found = commands_in(script, Command((), env, place), shared | own)
        (with_secrets if _SECRET.search(str(step)) else commands).extend(found)
    inherited = _SECRET.findall(str([workflow.get("env"), job.get("env")]))
    shares_secrets = not all(map(_FOR_INSTALLS.fullmatch, inherited))
    services = list(table(job, "services"))
    if any(re.match(r"docker.compose .*\bup\b", it.line) for it in commands):
        services.append("Docker Compose")
    return Job(file, name, commands, with_secrets, shares_secrets, services)


def _steps(top: Folder, job: Table) -> Iterator[Table]:
    """With the steps of the repository's own actions in their place."""
    for step in filter(_counts, map(table, listed(job.get("steps")))):
        yield step
        if (path := str(step.get("uses"))).startswith("./") and not _SECRET.search(str(step)):
            action = top.document(f"{path}/action.yml") or top.document(f"{path}/action.yaml")
            yield from filter(_counts, map(table, listed(table(action, "runs").get("steps"))))


def _script(step: Table) -> str:
    if table(step, "with").get("only-new-issues") == "true":  # the whole would fail on old ones
        return ""
    if line := _ACTIONS.get(str(step.get("uses")).partition("@")[0]):
        usual = defaultdict(str, args="check" * line.startswith("ruff"), src=".")
        return line.format_map(usual | {k: v for k, v in table(step, "with").items() if v})
    return str(step.get("run") or "")


def _for_each_choice(script: str, matrix: Table) -> str:
    """Where the matrix chooses which script to run, or has only one value to give."""

    def only_value(use: re.Match[str]) -> str:
        match matrix.get(use[1]):
            case [str(value)] if "include" not in matrix:
                return value
        return use[0]

    script = re.sub(_MATRIX_VALUE, only_value, script)
    if not (choice := _MATRIX_CHOICE.search(script)):
        return script
    values = [it for it in listed(matrix.get(choice[2])) if isinstance(it, str)][:20]
    return "\n".join(f"({script.replace(choice[1], it)}\n)" for it in values) or script
