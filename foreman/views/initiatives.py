"""How far each Initiative has come, by the situations of its Tasks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, text

from foreman.model.situation import NEEDING_A_PERSON, Section, situation_of
from foreman.model.task import FINISHED
from foreman.queue import breakers
from foreman.views import features, status
from foreman.views.morning.review import live_tasks

_NEWEST = text("""
    SELECT i.id, i.title FROM initiatives i JOIN runs r USING (id)
    ORDER BY r.state = 'quiet', i.id DESC LIMIT :limit OFFSET :offset
""")
_MOST_TELLING_FIRST = (
    *(Section.RUNNING, Section.READY, Section.NOT_READY, Section.WAITING, Section.UNSTARTED),
    *(Section.DONE, Section.DROPPED),
)


@dataclass(frozen=True)
class InitiativeProgress:
    id: int
    title: str
    sections: Mapping[str, int]
    # Its Run is halted, or its feature run waits for an answer.
    calls: bool

    @property
    def section(self) -> Section:
        """The one that stands for the whole."""
        if self.calls or any(map(self.sections.get, NEEDING_A_PERSON)):
            return Section.BLOCKED
        return next(filter(self.sections.get, _MOST_TELLING_FIRST), Section.UNSTARTED)


def newest(connection: Connection, limit: int, offset: int = 0) -> list[InitiativeProgress]:
    """Those that are moving come first."""
    rows = connection.execute(_NEWEST, {"limit": limit, "offset": offset}).all()
    sections = sections_of(connection, [row.id for row in rows])
    asking = (it.initiative for it in features.outstanding(connection) if it.attention)
    calling = {*breakers.halted_runs(connection), *asking}
    return [InitiativeProgress(it, title, sections[it], it in calling) for it, title in rows]


def sections_of(connection: Connection, run_ids: Sequence[int]) -> dict[int, Counter[str]]:
    """How many of each one's Tasks are in each section."""
    found = {
        run_id: Counter({str(state): counts[state] for state in FINISHED})
        for run_id, counts in status.counts_of(connection, run_ids).items()
    }
    for task in live_tasks(connection, run_ids):
        found[task.initiative][situation_of(task).section] += 1
    return found


def unfinished(connection: Connection) -> Counter[str]:
    """The same, over the whole fleet."""
    return Counter(situation_of(task).section for task in live_tasks(connection, None))
