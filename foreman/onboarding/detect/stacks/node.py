"""JavaScript and TypeScript."""

import re
from collections.abc import Sequence

from foreman.model.recipe.recipe import NODE_INSTALLS
from foreman.onboarding.detect import programs
from foreman.onboarding.detect.checks import Check, reached_by
from foreman.onboarding.detect.folder import Folder, table
from foreman.onboarding.detect.programs import LINT, TEST, TYPECHECK
from foreman.onboarding.detect.scripts import NODE_MANAGERS, package_scripts
from foreman.onboarding.detect.shell import Command
from foreman.onboarding.detect.stacks.project import Project

_SCRIPTS = {
    TEST: ("test", "test:unit", "test:ci"),
    LINT: ("lint:check", "lint"),
    TYPECHECK: ("typecheck", "type-check", "check-types", "test:types"),
}
_UNLOCKED = {
    "npm": "npm install --no-package-lock",
    "pnpm": "pnpm install --no-lockfile",
    "yarn": "yarn install",
    "bun": "bun install --no-save",
}
_RUNS_A_PROGRAM = {"npm": "npx --no-install", "pnpm": "pnpm exec", "yarn": "yarn", "bun": "bun run"}
# With the options that each needs. Vite would drift to another Worker's port if its own were taken.
_SERVERS = {
    r"vite(?: dev| serve|(?= -|$))": "--port {port} --strictPort",
    r"astro dev|ng serve|webpack serve|webpack-dev-server|react-router dev": "--port {port}",
    r"vue-cli-service serve|docusaurus start|remix vite:dev|gatsby develop": "--port {port}",
    r"next(?: dev|(?= -|$))|nux[it] dev|react-scripts start|nest start": "",
}
_FRAMEWORKS = ("express", "fastify", "koa", "hono", "@hapi/hapi", "restify")


def node(folder: Folder, checks: Sequence[Check]) -> Project | None:
    if not folder.document("package.json"):
        return None
    home = folder.nearest(*NODE_INSTALLS) or folder
    manager, install = _install(home, checks)
    scripts = package_scripts(folder)
    usual = {
        gate: [f"{manager} run {name}" for name in names if name in scripts]
        for gate, names in _SCRIPTS.items()
    }
    if folder.has("tsconfig.json") and "typescript" in folder.read("package.json"):
        # With references, the file itself has nothing to check.
        builds = '"references"' in folder.read("tsconfig.json")
        usual[TYPECHECK].append("tsc --build" if builds else "tsc --noEmit")

    def line(check: Check) -> str:
        command = check.command
        if command.words[0] in NODE_MANAGERS and check.is_a_script:
            ours = re.sub(r"^npm run(?= \S+$)", f"{manager} run", command.line)
            return command.saying(ours).text
        if check.is_a_script or command.words[0] in ("node", "bun", "npx"):
            return command.text
        return command.saying(f"{_RUNS_A_PROGRAM[manager]} {command.line}").text

    return Project(install, usual, _start(folder, manager), line, installed_from=home.path)


def _install(home: Folder, checks: Sequence[Check]) -> tuple[str, str]:
    """A lockfile may be left over from another manager, so the team's word comes first."""
    locked = {run.split()[0]: run for name, run in NODE_INSTALLS.items() if home.has(name)}
    stated = str(home.document("package.json").get("packageManager")).partition("@")[0]
    used = [it.words[0] for check in checks for it in check.earlier if it.words[0] in locked]
    manager = next(it for it in (stated, *used, *locked, "npm") if it in NODE_MANAGERS)
    install = locked.get(manager, _UNLOCKED[manager])
    if manager == "yarn" and home.has(".yarnrc.yml"):
        install = install.replace("--frozen-lockfile", "--immutable")
    earlier = (it for check in checks for it in check.earlier)
    if manager == "npm" and any("--legacy-peer-deps" in it.words for it in earlier):
        install += " --legacy-peer-deps"
    return manager, install


def _start(folder: Folder, manager: str) -> str | None:
    """Only what is known to serve: `dev` is as often a watcher of tests or of the build."""
    needs = table(folder.document("package.json"), "dependencies")
    for name in (it for it in ("dev", "start", "serve") if it in package_scripts(folder)):
        run = f"{manager} run {name}"
        reached = reached_by(Command(("npm", "run", name), directory=folder.path), folder.top)
        if not reached or programs.checker(reached[-1]) or any(map(programs.is_harmful, reached)):
            continue
        last = programs.launched(reached[-1])
        if folder.top.at(last.directory).nearest(*NODE_INSTALLS) != folder.nearest(*NODE_INSTALLS):
            continue  # another project, such as the docs, which this install does not cover
        for server, options in _SERVERS.items():
            if re.match(rf"(?:{server})(?= |$)", last.line):
                return f"{run}{' --' * (manager == 'npm')} {options}" if options else run
        if re.match(r"(?:node|nodemon|tsx|ts-node|ts-node-dev|bun)\b", last.line):
            reads_port = any("env.PORT" in folder.read(it) for it in last.words[1:][-1:])
            if reads_port or not needs.keys().isdisjoint(_FRAMEWORKS):
                return run
    return None
