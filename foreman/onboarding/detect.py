"""The commands that a repository's own files suggest for installing, checking and starting it."""

import json
import re
import tomllib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from foreman.model.recipe.recipe import NODE_INSTALLS

GATES = ("test", "lint", "typecheck")

Commands = dict[str, str | None]

_MAKE_TARGETS = {
    "install": ("deps", "setup", "bootstrap", "install"),
    "test": ("test", "tests", "check"),
    "lint": ("lint",),
    "typecheck": ("typecheck", "type-check", "mypy"),
    "start": ("dev", "serve", "start"),
}
_PYTHON_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt")
_REQUIREMENTS = ("requirements.txt", "requirements-dev.txt", "requirements-test.txt")
_PYTHON_TOOL_FILES = {
    "pytest": ("pytest.ini", "conftest.py"),
    "ruff": ("ruff.toml", ".ruff.toml"),
    "flake8": (".flake8",),
    "mypy": ("mypy.ini", ".mypy.ini"),
    "pyright": ("pyrightconfig.json",),
}


@dataclass(frozen=True)
class Root:
    """The top of a repository. `read` gives "" for a file that is absent or unreadable."""

    names: Collection[str]
    read: Callable[[str], str]


def propose(root: Root) -> dict[str, str]:
    """By `install`, `start` and the Gates' names. A Makefile's targets are the team's own word,
    so they come first. Otherwise each language at the top has its part."""
    languages = [find(root) for find in (_node, _python, _go, _rust)]
    proposed = {}
    for name in ("install", *GATES, "start"):
        commands = [command for language in languages if (command := language.get(name))]
        proposed[name] = _make(root, name) or " && ".join(
            commands[: 1 if name == "start" else None]
        )
    return {name: command for name, command in proposed.items() if command}


def _make(root: Root, name: str) -> str | None:
    text = root.read("GNUmakefile") or root.read("makefile") or root.read("Makefile")
    for target in _MAKE_TARGETS[name]:
        rule = re.search(
            rf"^(?:[\w-]+ +)*{target}(?: +[\w-]+)* *::?(?![:=]).*(\n\t.*)*", text, re.M
        )
        # By tradition, `make install` copies the product into the system.
        fetches = rule and re.search(r"\b(pip3?|uv|poetry|npm|pnpm|yarn|bun|venv)\b", rule[0])
        if rule and (target != "install" or fetches):
            return f"make {target}"
    return None


def _node(root: Root) -> Commands:
    package = _parsed(json.loads, root.read("package.json"))
    if not package:
        return {}
    scripts = {name: str(script) for name, script in _table(package, "scripts").items()}
    locked = (command for lockfile, command in NODE_INSTALLS.items() if lockfile in root.names)
    install = next(locked, "npm install --no-package-lock")
    manager = install.split()[0]

    def run(*names: str) -> str | None:
        return next((f"{manager} run {name}" for name in names if name in scripts), None)

    test = None if "no test specified" in scripts.get("test", "") else run("test")
    if test and re.search(r"react-scripts|vitest", scripts["test"]):  # or it would watch
        test = f"CI=true {test}"
    typed = "tsconfig.json" in root.names and "typescript" in root.read("package.json")
    start = run("dev", "start")
    # Vite ignores PORT, and would drift to another Worker's port if its own were taken.
    if start and re.match(r"vite(?! build)\b", scripts[start.split()[-1]]):
        start += f"{' --' if manager == 'npm' else ''} --port {{port}} --strictPort"
    return {
        "install": install,
        "test": test,
        "lint": run("lint"),
        "typecheck": run("typecheck", "type-check", "check-types")
        or ("node_modules/.bin/tsc --noEmit" if typed else None),
        "start": start,
    }


def _python(root: Root) -> Commands:
    if not any(name in root.names for name in _PYTHON_FILES):
        return {}
    declared = "\n".join(map(root.read, (*_PYTHON_FILES, *_REQUIREMENTS, "tox.ini"))).lower()
    tools = [
        tool
        for tool, files in _PYTHON_TOOL_FILES.items()
        if re.search(rf"\b{tool}\b", declared) or any(name in root.names for name in files)
    ]
    django = "manage.py" in root.names
    if not django and "pytest" not in tools and {"tests", "test"} & set(root.names):
        tools.append("pytest")  # which also runs unittest's tests
    install, prefix = _python_environment(root, tools)

    def using(**commands: str) -> str | None:
        return next((prefix + command for tool, command in commands.items() if tool in tools), None)

    return {
        "install": install,
        "test": using(pytest="python -m pytest")
        or (f"{prefix}python manage.py test" if django else None),
        "lint": using(ruff="ruff check .", flake8="flake8 --extend-exclude .venv"),
        "typecheck": using(
            mypy="mypy" if re.search(r"^files *=", declared, re.M) else "mypy .", pyright="pyright"
        ),
        "start": prefix + app if (app := _python_app(root)) else None,
    }


def _python_environment(root: Root, tools: list[str]) -> tuple[str, str]:
    """The install command, and what goes before a program's name to run it from there."""
    project = _parsed(tomllib.loads, root.read("pyproject.toml"))
    offered = _table(_table(project, "project"), "optional-dependencies")
    extras = [name for name in ("dev", "test", "tests", "lint") if name in offered]
    if "uv.lock" in root.names:
        return " --extra ".join(["uv sync --frozen", *extras]), "uv run --no-sync "
    if "poetry.lock" in root.names:
        return "poetry install", "poetry run "
    wanted = [f"-r {name}" for name in _REQUIREMENTS if name in root.names]
    if {"project", "build-system"} & project.keys() or "setup.py" in root.names:
        wanted.append(f"-e '.[{','.join(extras)}]'" if extras else "-e .")
    steps = ["python3 -m venv .venv", "echo '*' > .venv/.gitignore"]
    if wanted or tools:
        steps.append(" ".join([".venv/bin/pip install", *wanted, *tools]))
    return " && ".join(steps), ".venv/bin/"


def _python_app(root: Root) -> str | None:
    if "manage.py" in root.names:
        return "python manage.py runserver --noreload {port}"
    for path in ("app.py", "main.py", "app/main.py"):
        if made := re.search(r"^(\w+) *= *(Flask|FastAPI)\(", root.read(path), re.M):
            app = f"{path.removesuffix('.py').replace('/', '.')}:{made[1]}"
            server = f"flask --app {app} run" if made[2] == "Flask" else f"uvicorn {app}"
            return f"{server} --port {{port}}"
    return None


def _go(root: Root) -> Commands:
    if "go.mod" not in root.names:
        return {}
    configured = any(name.startswith(".golangci.") for name in root.names)
    return {
        "install": "go mod download",
        "test": "go test ./...",
        "lint": "golangci-lint run" if configured else "go vet ./...",
        "typecheck": "go build -o /dev/null ./...",
        "start": "go run ." if '"PORT"' in root.read("main.go") else None,
    }


def _rust(root: Root) -> Commands:
    if "Cargo.toml" not in root.names:
        return {}
    return {
        "install": "cargo fetch --locked" if "Cargo.lock" in root.names else "cargo fetch",
        "test": "cargo test --workspace",
        "lint": "cargo clippy --workspace",
        "typecheck": "cargo check --workspace",
        "start": "cargo run" if '"PORT"' in root.read("src/main.rs") else None,
    }


def _parsed(parse: Callable[[str], Any], text: str) -> dict[str, Any]:
    """A manifest that cannot be read suggests nothing."""
    try:
        found = parse(text)
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


def _table(parent: dict[str, Any], name: str) -> dict[str, Any]:
    found = parent.get(name)
    return found if isinstance(found, dict) else {}
