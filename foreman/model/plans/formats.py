"""The one way in for a plan's bytes."""

from foreman.errors import BadInput
from foreman.model.documents import parse_json, parse_yaml
from foreman.model.plans.markdown import read_markdown
from foreman.model.plans.plan import Plan, check_size
from foreman.model.plans.structured import read_structured
from foreman.model.text import decode


def read_plan(data: bytes, plan_format: str, name: str) -> Plan:
    try:
        check_size(len(data))
        text = decode(data)
        if not text.strip():
            raise BadInput("the plan is empty.")
        match plan_format:
            case "markdown":
                return read_markdown(text)
            case "yaml":
                return read_structured(text, parse_yaml)
            case "json":
                return read_structured(text, parse_json)
        raise BadInput(f'unknown format "{plan_format}". Use markdown, yaml or json.')
    except BadInput as error:
        raise BadInput(f"{name}: {error}") from None
