"""The feature runs that still want something, as the views list them."""

from dataclasses import dataclass, replace

from sqlalchemy import Connection, text

from foreman.model.scheduling.wait_reasons import WaitsFor
from foreman.model.task import FEATURE_BRANCH
from foreman.views.task.waits import wait_reasons_of

_OUTSTANDING = text(f"""
    SELECT f.name, f.id, i.title, f.state->>'status', f.attention, f.remedy,
           f.state->'ending'->>'pr_url'
    FROM features f JOIN initiatives i USING (id)
    WHERE f.id = coalesce(:only, f.id)
      AND NOT EXISTS (SELECT FROM features child WHERE child.continues = f.name)
      AND NOT (f.state->>'status' IN ('completed', 'partial') AND EXISTS (
          SELECT FROM tasks
          WHERE initiative_id = f.id AND key = '{FEATURE_BRANCH}' AND state IN ('done', 'dropped')
      ))
    ORDER BY f.id
""")


@dataclass(frozen=True)
class Outstanding:
    run_id: str
    initiative: int
    title: str
    status: str
    # What it wants of a person, and the command for that. None while it gets on by itself.
    attention: str | None
    remedy: str | None
    pull_request: str | None
    # What it wants is something for its work to run on, such as an Account.
    stuck: bool = False


def outstanding(connection: Connection, only: int | None = None) -> list[Outstanding]:
    """All but those that were merged or given up, or that another run continues."""
    found = [Outstanding(*row) for row in connection.execute(_OUTSTANDING, {"only": only})]
    return [it if it.attention else _with_wait_reason(connection, it) for it in found]


def _with_wait_reason(connection: Connection, feature: Outstanding) -> Outstanding:
    """Not stored with the run, since the fleet changes while the run does not."""
    for wait in wait_reasons_of(connection, feature.initiative).values():
        if wait.kind == WaitsFor.PERSON:
            attention = f"Its next step cannot start: {wait.reason}"
            remedy = f"opsee factory status {feature.run_id}"
            return replace(feature, attention=attention, remedy=remedy, stuck=True)
    return feature
