"""The options that `factory start`, `continue` and `resume` share."""

from functools import wraps
from typing import Any

import click

from cli.options import DOLLARS, TOKENS, Command, model_option
from foreman.api.generated import features_pb2 as pb


def trace_options(command: Command) -> Command:
    """Hands the command one `trace` argument."""

    @click.option("--traceparent", metavar="W3C", help="A trace for the agents to join.")
    @click.option("--tracestate", metavar="W3C", help="Its vendor-specific state.")
    @click.option("--parent-span-id", metavar="HEX", help="The span that caused this run.")
    @wraps(command)
    def with_trace(*args: Any, **given: Any) -> Any:
        fields = {field.name: given.pop(field.name) for field in pb.FeatureTrace.DESCRIPTOR.fields}
        return command(*args, trace=pb.FeatureTrace(**fields), **given)

    return with_trace


def mode_options(command: Command) -> Command:
    """Hands the command `mode`, which is None if none was chosen, and `detached`."""

    @click.option("--interactive", is_flag=True, help="Ask for Approvals here [the default].")
    @click.option("--headless", is_flag=True, help="Leave Approvals to `factory answer`.")
    @click.option("--autonomous", is_flag=True, help="Approve whatever leaves no open question.")
    @click.option("--detached", is_flag=True, help="Return at once, even from an interactive run.")
    @wraps(command)
    def with_mode(*args: Any, **given: Any) -> Any:
        chosen = [mode for mode in ("interactive", "headless", "autonomous") if given.pop(mode)]
        if len(chosen) > 1:
            raise click.UsageError(f"Choose --{chosen[0]} or --{chosen[1]}, not both.")
        return command(*args, mode=next(iter(chosen), None), **given)

    return with_mode


def run_options(command: Command) -> Command:
    """Hands the command `options` and `detached`."""

    @click.option("--run-id", "name", metavar="NAME", help="The new run's name [made up].")
    @mode_options
    @click.option("--draft/--ready", default=None, help="How the pull request is opened [draft].")
    @click.option("--max-parallel-slices", type=click.IntRange(1, 50), help="Built at once [3].")
    @click.option("--max-retries", type=click.IntRange(1, 20), help="Tries at each step [3].")
    @click.option("--account", metavar="NAME", help="This Account first, then its vendor's others.")
    @model_option
    @click.option("--budget", "budget_usd", type=DOLLARS, help="Stop its turns at this spend.")
    @click.option("--budget-tokens", type=TOKENS, help="The same, in tokens.")
    @click.option("--external-ref", metavar="TEXT", help="Your own name for it, such as a ticket.")
    @click.option("--review-tier", metavar="TEXT", help="A label, which changes nothing.")
    @trace_options
    @wraps(command)
    def with_options(*args: Any, name: str | None, draft: bool | None, **given: Any) -> Any:
        own = {field.name for field in pb.FeatureOptions.DESCRIPTOR.fields} - {"run_id"}
        fields = {field: given.pop(field) for field in own & given.keys()}
        pr_mode = None if draft is None else "draft" if draft else "ready"
        options = pb.FeatureOptions(run_id=name or "", pr_mode=pr_mode, **fields)
        return command(*args, options=options, **given)

    return with_options
