"""Recipes, agents and questions that the Hand-off's tests share."""

import json

from tests.support.origin import git


def recipe(install=None, **foreman):
    commands = {"commands": {"install": install}} if install else {}
    return {".opsee/config.json": json.dumps({**commands, "foreman": foreman})}


def turns(first, then=":", prompt="/dev/null"):
    """An agent that does `first`, and `then` when it is asked to fix something."""
    return f'cat > {prompt}\nif [ "$FOREMAN_TURN" = implement ]; then\n{first}\nelse\n{then}\nfi'


def steps(fleet, initiative=1):
    return [event["step"] for event in fleet.events(initiative, "spend")]


def changed(origin, branch="ops-1"):
    return git(origin.bare, "diff", "--name-only", f"trunk...{branch}").split()
