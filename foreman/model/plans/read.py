"""The one way in for a plan's bytes."""

from collections.abc import Collection

from foreman.errors import BadInput
from foreman.model.document import parse_json, parse_yaml
from foreman.model.plans.markdown import read_markdown
from foreman.model.plans.plan import Plan, check_size
from foreman.model.plans.structured import read_structured
from foreman.text import decode


def read_plan(data: bytes, plan_format: str, name: str, outside: Collection[str] = ()) -> Plan:
    """`outside` names Tasks that are not in the plan, and which its own may come after."""
    try:
        check_size(len(data))
        text = decode(data)
        if not text.strip():
            raise BadInput("the plan is empty.")
        match plan_format:
            case "markdown":
                return read_markdown(text, outside)
            case "yaml":
                return read_structured(text, parse_yaml, outside)
            case "json":
                return read_structured(text, parse_json, outside)
        raise BadInput(f'unknown format "{plan_format}". Use markdown, yaml or json.')
    except BadInput as error:
        raise BadInput(f"{name}: {error}") from None
