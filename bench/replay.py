"""`python -m bench.replay CLONE --gate CMD` shows which merged commits would have been held."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import click

from foreman.evidence.examine import Rules, examine
from foreman.git.mirror import Mirror
from foreman.git.runner import Git
from foreman.model.checks.finding import FindingKind, Severity, with_severity
from foreman.model.dispatch import GateResult
from foreman.model.recipe.recipe import Gate

_TIMED_OUT = 124


class GateFails(Exception):
    """The Foreman examines only a commit whose Gates have passed."""


@dataclass(frozen=True)
class Runner:
    mirror: Mirror
    checkout: Path
    setup: str
    seconds: float

    def first_failure(self, sha: str, gates: Sequence[Gate]) -> GateResult | None:
        # Always in one place, so that a compiler's cache is of use.
        shutil.rmtree(self.checkout, ignore_errors=True)
        self.checkout.mkdir()
        with self.mirror.index_of(sha) as index:
            env = index | {"GIT_WORK_TREE": str(self.checkout)}
            self.mirror.git.local("checkout-index", "--all", env=env)
        results = (self._run(sha, it) for it in (Gate("install", self.setup), *gates))
        return next((it for it in results if not it.passed), None)

    def _run(self, sha: str, gate: Gate) -> GateResult:
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            process = subprocess.Popen(
                gate.command,
                shell=True,
                cwd=self.checkout,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            try:
                code, timed_out = process.wait(self.seconds), False
            except subprocess.TimeoutExpired:
                code, timed_out = _TIMED_OUT, True
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            output.seek(0)
            tail = output.read()[-4000:]
        return GateResult(gate.name, gate.command, ".", sha, code, 0, tail, "", timed_out)


def replay(runner: Runner, start: str, sha: str, gate: Gate) -> tuple[list[str], list[str]]:
    """The totals that the commit counts toward, its verdict first, and the reasons."""
    runs: list[str] = []

    def run(commit: str, gates: Sequence[Gate]) -> GateResult | None:
        if not runs and (failure := runner.first_failure(sha, gates)):
            raise GateFails(f'"{failure.gate}" exited {failure.exit_code} on the commit itself')
        runs.append(commit)
        return runner.first_failure(commit, gates)

    try:
        proof, findings = examine(runner.mirror, start, sha, Rules([gate], (), (), ()), run)
    except GateFails as error:
        return ["left out"], [str(error)]
    blocking = with_severity(findings, Severity.BLOCKING)
    totals = ["held" if blocking else "not held"]
    if runs or any(it.kind != FindingKind.DEPENDENCY for it in findings):
        totals.append("touched tests or their set-up")
    if runs:
        totals += ["needed runs", f"proof: {proof}"]
    return totals, [*map(str, blocking)]


@click.command()
@click.argument("clone", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--gate", required=True, help="The command that runs the tests.")
@click.option("--setup", default="true", help="Run in each fresh checkout, before the Gate.")
@click.option("--last", default=50, help="How many first-parent commits to replay.")
@click.option("--tip", default="HEAD", help="The newest of them.")
@click.option("--timeout", default=120.0, help="Seconds for each command.")
def main(clone: Path, gate: str, setup: str, last: int, tip: str, timeout: float) -> None:
    """Replay a clone's history through the weakening check. Its tests run unconfined."""

    def git(*args: str) -> str:
        return subprocess.check_output(["git", "-C", clone, *args], text=True).strip()

    log = git("log", "--first-parent", "--min-parents=1", f"-{last}", "--format=%H %P%x09%s", tip)
    totals = Counter(dict.fromkeys(("held", "not held", "left out"), 0))
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        mirror = Mirror(Git(scratch, os.environ), scratch / "mirror.git", "")
        objects = git("rev-parse", "--path-format=absolute", "--git-path", "objects")
        (mirror.objects / "info" / "alternates").write_text(f"{objects}\n")
        runner = Runner(mirror, scratch / "checkout", setup, timeout)
        for line in log.splitlines():
            commits, _, subject = line.partition("\t")
            sha, start = commits.split()[:2]
            counted, reasons = replay(runner, start, sha, Gate("test", gate))
            totals.update(counted)
            click.echo("\n    ".join([f"{sha[:9]} {counted[0]:8} {subject[:80]}", *reasons]))
    click.echo("\n".join(["", *(f"{count:5} {what}" for what, count in totals.items())]))


if __name__ == "__main__":
    main(prog_name="python -m bench.replay")
