"""Python, with uv, Poetry, Pipenv or a plain virtual environment."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from foreman.onboarding.detect.checks import Check
from foreman.onboarding.detect.folder import Folder, listed, table
from foreman.onboarding.detect.programs import LINT, TEST, TYPECHECK
from foreman.onboarding.detect.stacks import requirements
from foreman.onboarding.detect.stacks.project import Project
from foreman.onboarding.detect.stacks.requirements import Requirements, for_checks

_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "tox.ini")
_TOOL_FILES = {
    "pytest": ("pytest.ini", "conftest.py"),
    "ruff": ("ruff.toml", ".ruff.toml"),
    "flake8": (".flake8",),
    "mypy": ("mypy.ini", ".mypy.ini"),
    "pyright": ("pyrightconfig.json",),
}
_VENV = ("python3 -m venv .venv", "echo '*' > .venv/.gitignore")


def python(folder: Folder, checks: Sequence[Check]) -> Project | None:
    if not folder.has(*_MANIFESTS) and not requirements.files(folder):
        return None
    needed = requirements.of_checks(folder, checks)
    if locked := folder.nearest("uv.lock"):
        project = _uv(folder, needed, locked)
    elif folder.has("poetry.lock") or table(folder.document("pyproject.toml"), "tool", "poetry"):
        project = _poetry(folder, needed)
    elif folder.has("Pipfile"):
        install = "pipenv sync --dev" if folder.has("Pipfile.lock") else "pipenv install --dev"
        steps = [install, *_unlocked("pipenv run pip", needed, folder.read("Pipfile"))]
        project = _managed(steps, "pipenv run", folder, {"PIPENV_VENV_IN_PROJECT": "1"})
    else:
        # Activated, and not just called by path, since scripts and tests look on PATH.
        activate, app = ".venv/bin/activate", _app(folder)
        start = f".venv/bin/{app}" if app else None
        project = Project(_pip(folder, needed), {}, start, partial(_line, folder, ""), activate)
    return replace(project, usual=_usual(folder))


def _usual(folder: Folder) -> dict[str, list[str]]:
    declared = "\n".join(map(folder.read, (*_MANIFESTS, *requirements.files(folder)))).lower()
    tools = [
        tool
        for tool, files in _TOOL_FILES.items()
        if re.search(rf"\b{tool}\b", declared) or folder.has(*files)
    ]
    if folder.has("manage.py"):
        tools.append("django")
    elif folder.has("tests.py") and "pytest" not in tools:
        tools.append("unittest")
    elif any(re.fullmatch(r"tests?|test_\w+\.py", it) for it in folder.names):
        tools.append("pytest")  # which also runs unittest's tests

    def using(**commands: str) -> list[str]:
        return ["tox", *(command for tool, command in commands.items() if tool in tools)]

    knows_its_files = re.search(r"^(?:files|packages) *=", declared + folder.read("mypy.ini"), re.M)
    return {
        TEST: using(
            unittest="python -m unittest", pytest="python -m pytest", django="python manage.py test"
        ),
        LINT: using(ruff="ruff check .", flake8="flake8"),
        TYPECHECK: using(mypy="mypy" if knows_its_files else "mypy .", pyright="pyright"),
    }


def _line(folder: Folder, runner: str, check: Check) -> str:
    line = check.command.line
    line = re.sub(
        r"^(?=unittest|django )", "python -m ", re.sub(r"^python[\d.]+ ", "python ", line)
    )
    # CI keeps its environment elsewhere, and flake8 would read all of this one.
    if re.match(r"flake8(?: |$)", line) and "exclude" not in line:
        line += f" --extend-exclude {shlex.quote(','.join([*_flake8_skips(folder), '.venv']))}"
    return check.command.saying(f"{runner} {line}").text


def _flake8_skips(folder: Folder) -> list[str]:
    """Its option replaces this setting, and does not add to it."""
    files = [folder.document(it) for it in ("setup.cfg", "tox.ini", ".flake8")]
    files.append(table(folder.document("pyproject.toml"), "tool"))
    settings = next(filter(None, (table(it, "flake8") for it in files)), {})
    written = listed(settings.get("extend-exclude") or settings.get("extend_exclude"))
    return re.findall(r"[^\s,]+", " ".join(map(str, written)))


def _managed(steps: list[str], runner: str, folder: Folder, env: dict[str, str]) -> Project:
    start = f"{runner} {app}" if (app := _app(folder)) else None
    return Project(" && ".join(steps), {}, start, partial(_line, folder, runner), env=env)


def _uv(folder: Folder, needed: Requirements, locked: Folder) -> Project:
    lock = locked.read("uv.lock")
    options = [
        *(["--inexact"] if locked.path != folder.path else []),  # members share an environment
        *needed.switches,
        *_selected("--extra", needed.extras, requirements.extras(folder), needed),
        *_selected("--group", needed.groups, requirements.groups(folder), needed),
    ]
    steps = [" ".join(["uv sync --frozen", *options]), *_unlocked("uv pip", needed, lock)]
    return _managed(steps, "uv run --no-sync", folder, {})


def _poetry(folder: Folder, needed: Requirements) -> Project:
    groups = table(folder.document("pyproject.toml"), "tool", "poetry", "group")
    optional = [name for name in groups if table(groups, name).get("optional")]
    options = [
        *needed.switches,
        *_selected("--extras", needed.extras, requirements.extras(folder), needed),
        *_selected("--with", needed.groups, optional, needed),
    ]
    lock = folder.read("poetry.lock") or folder.read("pyproject.toml")
    steps = [" ".join(["poetry install", *options]), *_unlocked("poetry run pip", needed, lock)]
    # Only an environment inside the checkout can be copied to other Workspaces.
    return _managed(steps, "poetry run", folder, {"POETRY_VIRTUALENVS_IN_PROJECT": "true"})


def _selected(option: str, named: list[str], offered: list[str], needed: Requirements) -> list[str]:
    if ("--all-extras" if "extra" in option else "--all-groups") in needed.switches:
        return []
    return [f"{option} {shlex.quote(it)}" for it in dict.fromkeys(named + for_checks(offered))]


def _unlocked(pip: str, needed: Requirements, lock: str) -> list[str]:
    """What CI installs beside the project's own dependencies."""
    missing = [
        specifier
        for name, specifier in needed.packages.items()
        if not re.search(
            rf'^(?:name = )?"?{re.escape(name)}["\s]|"{re.escape(name)}[ <>=~]', lock, re.M
        )
    ]
    return [f"{pip} install {shlex.join(missing)}"] if missing else []


def _pip(folder: Folder, needed: Requirements) -> str:
    files, extras, groups = needed.files, needed.extras, needed.groups
    if not (files or extras or groups):
        files = requirements.files(folder)
        extras = for_checks(dict.fromkeys(requirements.extras(folder)))
        groups = for_checks(requirements.groups(folder))
    elif folder.has("requirements.txt") and not files and not _is_a_package(folder):
        files = ["requirements.txt"]
    wanted = [word for it in files for word in ("-r", it)]
    wanted += (word for it in dict.fromkeys(needed.constraints) for word in ("-c", it))
    if _is_a_package(folder):
        wanted += ["-e", f".[{','.join(extras)}]" if extras else "."]
    wanted += (word for it in groups for word in ("--group", it))
    # On their own, so that a version in CI's files cannot clash with one in the project's.
    pinned = [it for it in needed.packages.values() if "==" in it]
    wanted += (it for it in needed.packages.values() if it not in pinned)
    rounds = (["pip>=25.1"] if groups else [], wanted, pinned)  # an older pip has no --group
    return " && ".join(
        (*_VENV, *(f".venv/bin/pip install {shlex.join(it)}" for it in rounds if it))
    )


def _is_a_package(folder: Folder) -> bool:
    declared = {"project", "build-system"} & folder.document("pyproject.toml").keys()
    return bool(declared) or folder.has("setup.py")


def _app(folder: Folder) -> str | None:
    if folder.has("manage.py"):
        return "python manage.py runserver --noreload {port}"
    if "FLASK_APP" in folder.read(".flaskenv"):
        return "flask run --port {port}"
    for path in ("app.py", "main.py", "app/main.py"):
        if made := re.search(r"^(\w+) *= *(Flask|FastAPI)\(", folder.read(path), re.M):
            app = f"{path.removesuffix('.py').replace('/', '.')}:{made[1]}"
            server = f"flask --app {app} run" if made[2] == "Flask" else f"uvicorn {app}"
            return f"{server} --port {{port}}"
    return None
