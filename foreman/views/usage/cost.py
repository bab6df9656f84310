"""The cost ledger, summed when it is read."""

from datetime import timedelta

from sqlalchemy import Connection, text

from foreman.views.usage.cost_text import Rollup, SpendReport

# What each grouping is called by, titled by, and listed in the order of.
_GROUPINGS = {
    "run": ("i.id::text", "i.title", "min(i.id)"),
    "task": ("t.identifier", "t.title", "min(t.id)"),
    "account": ("a.name", "a.vendor", "min(a.id)"),
    "step": ("d.step", "NULL::text", "1"),
    "role": ("u.role", "NULL::text", "1"),
    "model": ("u.model", "NULL::text", "1"),
    "escalation": ("t.identifier", "t.title", "min(t.id)"),
}
_MEASURES = ("cost_usd", "total_tokens")
_ONLY = {"escalation": "AND u.escalated"}
_SUMS = """
    count(*), count(u.model),
    count(coalesce(u.total_tokens, u.input_tokens, u.output_tokens)), count(u.cost_usd),
    sum(u.input_tokens)::bigint, sum(u.output_tokens)::bigint, sum(u.cache_read_tokens)::bigint,
    sum(u.cache_write_tokens)::bigint, sum(u.total_tokens)::bigint,
    round(sum(u.cost_usd::numeric), 9)::float8, count(*) FILTER (WHERE u.cost_estimated)
    FROM turns u
    LEFT JOIN dispatches d ON d.id = u.dispatch_id
    LEFT JOIN tasks t ON t.id = d.task_id
    LEFT JOIN accounts a ON a.id = u.account_id
    LEFT JOIN initiatives i ON i.id = u.run_id
    WHERE u.ended_at IS NOT NULL
      AND (u.run_id = :run OR CAST(:run AS bigint) IS NULL)
      AND (u.ended_at > now() - CAST(:within AS interval) OR CAST(:within AS interval) IS NULL)
"""


def report(
    connection: Connection,
    run_id: int | None = None,
    within: timedelta | None = None,
    *,
    dearest: int | None = None,
) -> SpendReport:
    """With `dearest`, each grouping keeps only that many: those with the largest share of the cost
    or of the tokens, since some vendors report only one."""
    scope = {"run": run_id, "within": within, "limit": dearest}
    shares = (f"sum(u.{it}) / nullif(sum(sum(u.{it})) OVER (), 0)" for it in _MEASURES)
    by_spend = f"greatest({', '.join(shares)}) DESC NULLS LAST, 1"
    groups = {}
    for grouping, (name, title, order) in _GROUPINGS.items():
        query = f"""
            SELECT {name}, {title}, {_SUMS} {_ONLY.get(grouping, "")}
            GROUP BY 1, 2 ORDER BY {by_spend if dearest else order} LIMIT :limit
        """
        groups[grouping] = [Rollup(*row) for row in connection.execute(text(query), scope)]
    return SpendReport(total(connection, run_id, within), groups)


def total(
    connection: Connection, run_id: int | None = None, within: timedelta | None = None
) -> Rollup:
    scope = {"run": run_id, "within": within}
    return Rollup(*connection.execute(text(f"SELECT NULL, NULL, {_SUMS}"), scope).one())
