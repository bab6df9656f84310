"""`opsee init`."""

import subprocess
import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from cli.options import json_option
from cli.output import as_data, print_json, say
from cli.session import Session, pass_session
from cli.tracker_calls import call, project_option
from foreman.api.generated import fleet_pb2 as pb
from foreman.api.generated import tracker_pb2
from foreman.errors import BadInput

_QUESTIONS = {
    "start": "Command that starts the app, with {port} for its port",
    "readiness_url": "URL that answers once it is up",
    "port_env": "Variable that carries the port",
    "typecheck": "Command that checks types",
}
_STATUSES = ("created", "updated", "unchanged", "kept", "skipped")


@click.command()
@project_option
@click.option("--recipe-only", is_flag=True, help="Write only the Run Recipe, and start nothing.")
@click.option("--start", metavar="CMD", help="Starts the app, for the Verifier.")
@click.option("--readiness-url", metavar="URL", help="Answers once it is up.")
@click.option("--port-env", metavar="VAR", help="The variable that carries its port [PORT].")
@click.option("--install", metavar="CMD", help="Installs the dependencies.")
@click.option("--test", metavar="CMD", help="The test Gate.")
@click.option("--lint", metavar="CMD", help="The lint Gate.")
@click.option("--typecheck", metavar="CMD", help="The typecheck Gate.")
@json_option
@pass_session
def init(
    session: Session, /, project: str | None, recipe_only: bool, as_json: bool, **flags: str | None
) -> None:
    """Set this repository up for planning with an agent, and propose its Run Recipe.

    It is safe to run again: what you have edited is kept. A command that is not given is
    proposed from what the repository's CI runs, or else from its manifests.

    \b
    Example:
      opsee init --recipe-only
      opsee init --start "npm run dev -- --port {port}"
    """
    from foreman.onboarding.write import write_agent_files, write_recipe

    root = repository_root()
    interactive = sys.stdin.isatty() and sys.stdout.isatty() and not as_json
    chosen = None if recipe_only else _project(session, project, interactive)
    given = {name: value for name, value in flags.items() if value is not None}
    recipe = write_recipe(root, given, lambda found: _ask(found, given) if interactive else found)
    results = [*write_agent_files(root, chosen), *recipe] if chosen else recipe
    if as_json:
        print_json({"project": chosen and chosen["key"], "files": list(map(asdict, results))})
        return
    for it in results:
        say(f"{it.status:<9} {it.path}" + (f" — {it.reason}" if it.reason else ""))
    counts = Counter(it.status for it in results)
    written = counts["created"] or counts["updated"]
    if written and recipe_only:
        say(f"\nTry it with `opsee foreman check --recipe {recipe[0].path}`, then merge it.\n")
    elif written:
        say("\nCheck the commands in .opsee, then commit and merge these files.")
        say("Codex reads .codex/config.toml only once you have trusted this repository.\n")
    say(", ".join(f"{counts[status]} {status}" for status in _STATUSES if counts[status]) + ".")


def _project(session: Session, key: str | None, interactive: bool) -> dict[str, Any]:
    if interactive and not key:
        keys = [it.key for it in call(session, "ListProjects", pb.Nothing()).projects]
        choice = click.Choice(keys, case_sensitive=False)
        key = click.prompt("Project", type=choice) if len(keys) > 1 else None
    return as_data(call(session, "GetProject", tracker_pb2.Project(key=key or "")))


def _ask(proposed: dict[str, str], given: dict[str, str]) -> dict[str, str]:
    from foreman.model.recipe.recipe import Recipe

    answers = (
        {"readiness_url": Recipe.readiness_url, "port_env": Recipe.port_env} | proposed | given
    )
    for name, question in _QUESTIONS.items():
        if name not in given and (answers.get("start") or name in ("start", "typecheck")):
            default = answers.get(name, "")
            answers[name] = click.prompt(question, default=default, show_default=bool(default))
    return answers


def repository_root() -> Path:
    try:
        found = subprocess.run(
            ["git", "rev-parse", "--show-toplevel"], capture_output=True, text=True
        )
    except FileNotFoundError:
        raise BadInput("git is not on PATH.") from None
    if found.returncode:
        raise BadInput("This directory is not in a git checkout. Run this in your repository.")
    return Path(found.stdout.removesuffix("\n"))
