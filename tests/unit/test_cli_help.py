import re
import shlex
import subprocess

import click

from cli.main import opsee
from tests.support.fleet import OPSEE


def every_command(context=None):
    context = context or click.Context(opsee, info_name="opsee")
    yield context
    if isinstance(group := context.command, click.Group):
        for name in group.list_commands(context):
            yield from every_command(click.Context(group.get_command(context, name), context, name))


def test_every_commands_help_has_an_example_that_parses(tmp_path, monkeypatch):
    (tmp_path / ".opsee").mkdir()
    for name in (".opsee/config.yaml", "foreman.dump"):
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path)
    for context in every_command():
        path = context.command_path
        example = context.get_help().partition("Example")[2].partition("\nOptions:")[0]
        uses = re.findall(rf"{path}\b([^|)>\n]*)", example.replace("\\\n", " "))
        assert uses, path
        for use in uses:
            words = shlex.split(use, comments=True)
            context.command.make_context(path, words, context.parent).close()


def test_bash_completes_commands_and_options(tmp_path):
    script = """
        eval "$(opsee completion bash)"
        try() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); COMPREPLY=(); _opsee_completion opsee
                echo "${COMPREPLY[@]}"; }
        try opsee foreman rev; try opsee foreman logs --no
    """
    env = {"PATH": f"{OPSEE.parent}:/usr/bin:/bin", "OPSEE_HOME": str(tmp_path / "home")}
    offered = subprocess.check_output(["bash", "-c", script], env=env, text=True)
    assert offered.split() == ["review", "--no-follow"]
    assert not (tmp_path / "home").exists()
