"""`opsee completion`."""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands and options in a shell.

    Put the example in ~/.bashrc, or the same with zsh in ~/.zshrc. For fish, save the script
    as ~/.config/fish/completions/opsee.fish.

    \b
    Example:
      eval "$(opsee completion bash)"
    """
    kind = get_completion_class(shell)
    assert kind, "click knows these shells"
    click.echo(kind(context.find_root().command, {}, "opsee", "_OPSEE_COMPLETE").source())
