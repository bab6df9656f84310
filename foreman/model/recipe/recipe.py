"""The Run Recipe: how a repository is installed and started, and which Gates judge a change."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from hashlib import sha256
from typing import Any

from foreman.errors import BadInput
from foreman.model.document import Node, parse_json, parse_yaml
from foreman.model.fleet.host import SandboxLevel
from foreman.model.recipe import values
from foreman.model.scheduling.choice import Models
from foreman.text import decode

# In order of precedence.
RECIPE_FILES = (".opsee/config.json", ".opsee/config.yaml", ".opsee/config.yml")

# What a failure is recorded as, when one of these keeps the Gates from running.
INSTALL, SETUP = "install", "setup"

_FIRST_GATES = ("test", "lint", "typecheck")
NODE_INSTALLS = {
    "bun.lock": "bun install --frozen-lockfile",
    "bun.lockb": "bun install --frozen-lockfile",
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "package-lock.json": "npm ci",
}
_INSTALL_BY_LOCKFILE = {
    **NODE_INSTALLS,
    "uv.lock": "uv sync --frozen",
    "poetry.lock": "poetry install",
    "go.sum": "go mod download",
    "Cargo.lock": "cargo fetch --locked",
}


@dataclass(frozen=True)
class Gate:
    name: str
    command: str
    # With any, it runs only for a change to one of them.
    paths: Sequence[str] = ()
    directory: str = "."
    timeout: float | None = None  # in seconds; None is the host's


@dataclass(frozen=True)
class Recipe:
    install: str | None = None
    gates: tuple[Gate, ...] = ()
    setup: str | None = None
    teardown: str | None = None
    ports: Sequence[str] = ()  # the variables that each get a free port
    env: Mapping[str, str] = field(default_factory=dict)
    requires: Sequence[str] = ()  # labels of hosts
    network: Sequence[str] | None = None  # all of the public network that may be reached
    start: str | None = None
    readiness_url: str = "http://localhost:{port}/"
    port_env: str = "PORT"
    verify: str = "auto"  # or "browser", which insists, or "none"
    review: str = "auto"  # or "none"
    models: Models = field(default_factory=dict)
    protected: Sequence[str] = ()  # more of the files that decide whether a check passes
    learnings_file: str = "docs/learnings.md"
    stack: bool = False
    allow_secrets: Sequence[str] = ()  # the files whose keys and tokens are fixtures
    # Templates for the names that a team's rules govern.
    branch: str | None = None
    commit_subject: str | None = None
    pull_request_title: str | None = None

    @property
    def needs(self) -> frozenset[str]:
        """The labels of a host that can run it. Only bubblewrap can hold it to a `network`."""
        narrowed = () if self.network is None else (SandboxLevel.BUBBLEWRAP.label,)
        return frozenset((*self.requires, *narrowed))

    def beside_its_gates(self, own: Sequence[Gate]) -> list[Gate]:
        """A Task's own Gates, under names that are free, less those that would run anyway."""
        taken = {gate.name for gate in self.gates}
        always = {gate.command for gate in self.gates if gate.directory == "." and not gate.paths}
        added = []
        for gate in own:
            name = gate.name
            while name in taken:
                name = f"task-{name}"
            if gate.command not in always:
                added.append(replace(gate, name=name))
                always.add(gate.command)
        return added

    def digest(self) -> str:
        """Of all that decides whether a commit passes its checks."""
        decisive = {name: value for name, value in asdict(self).items() if name in _DECISIVE}
        # Each only if it is set, so that stored results keep their digests.
        if self.network is not None:
            decisive["network"] = self.network
        if self.protected:
            decisive["protected"] = self.protected
        if self.review == "none":
            decisive["review"] = self.review
        return sha256(json.dumps(decisive, sort_keys=True).encode()).hexdigest()


def stored_recipe(stored: Mapping[str, Any]) -> Recipe:
    """From `asdict`, as this or an earlier release wrote it on an attempt."""
    return Recipe(**{**stored, "gates": tuple(Gate(**gate) for gate in stored["gates"])})


def read_recipe(files: Mapping[str, bytes], root_names: Collection[str]) -> Recipe:
    """A recipe that cannot be read is an error: treating it as "no Gates" would pass anything."""
    by_lockfile = (run for lockfile, run in _INSTALL_BY_LOCKFILE.items() if lockfile in root_names)
    given: dict[str, Any] = {"install": next(by_lockfile, None)}
    for name in reversed(RECIPE_FILES):
        if name not in files:
            continue
        try:
            text = decode(files[name])
            parse = parse_json if name.endswith(".json") and text.strip() else parse_yaml
            given |= _fields(parse(text))
        except BadInput as error:
            raise BadInput(f"{name}: {error}") from None
    return Recipe(**given)


def _fields(root: Node) -> dict[str, Any]:
    top = values.block(root, "the file")
    for before, (name, node) in zip([None, *top], top.items(), strict=False):
        # Other tools share the file, so a common word is theirs unless it left "foreman" empty.
        slipped = before == "foreman" and values.is_blank(top[before])
        likely = name in _OURS_UNLESS_A_BLOCK and not isinstance(node.value, dict)
        if likely or name in (_FOREMAN_KEYS if slipped else _ONLY_OURS):
            raise BadInput(f'{node.place}: "{name}" belongs under "foreman". Indent it.')
        if name != "foreman" and isinstance(node.value, dict) and "gates" in node.value:
            raise BadInput(f'{node.place}: "gates" belongs under "foreman", not "{name}".')
    found = values.entries(values.block(top.get("foreman"), '"foreman"'), _FOREMAN_KEYS)
    if install := values.block(top.get("commands"), '"commands"').get("install"):
        found |= values.entries({"install": install}, {"install": values.command})
    return found


def _gates(node: Node, key: str) -> tuple[Gate, ...]:
    written = values.named(node, f'"{key}"')
    names = dict.fromkeys([name for name in _FIRST_GATES if name in written] + list(written))
    return tuple(_gate(written[name], name) for name in names if not values.is_blank(written[name]))


def _gate(node: Node, name: str) -> Gate:
    if not isinstance(node.value, dict):
        return Gate(name, values.command(node, name))
    given = values.entries(values.block(node, name), _GATE_KEYS)
    if "command" not in given:
        raise BadInput(f'{node.place}: Gate "{name}" needs a "command".')
    return Gate(name, **given)


_GATE_KEYS: dict[str, values.Reader] = {
    "command": values.command,
    "paths": values.each(values.pattern),
    "directory": values.path,
    "timeout": values.seconds,
}
_FOREMAN_KEYS: dict[str, values.Reader] = {
    "gates": _gates,
    "setup": values.command,
    "teardown": values.command,
    "ports": values.each(values.variable),
    "env": values.variables,
    "requires": values.labels,
    "network": values.destinations,
    "start": values.command,
    "readiness_url": values.url,
    "port_env": values.variable,
    "verify": lambda node, key: values.word(node, key, ("auto", "browser", "none")),
    "review": values.auto_or_none,
    "models": values.models,
    "protected": values.each(values.pattern),
    "learnings_file": values.path,
    "stack": values.switch,
    "allow_secrets": values.each(values.pattern),
    "branch": values.template,
    "commit_subject": values.template,
    "pull_request_title": values.template,
}
_ONLY_OURS = (
    "gates",
    "teardown",
    "readiness_url",
    "commit_subject",
    "pull_request_title",
    "allow_secrets",
)
_OURS_UNLESS_A_BLOCK = ("review", "protected")
_DECISIVE = ("install", "setup", "ports", "env", "gates", "start", "readiness_url", "verify")
