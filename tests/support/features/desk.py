"""A feature run with no fleet: the test plays each host, and answers each order."""

from itertools import count

from foreman.features import approvals, flow, results
from foreman.features.answers import BrowserVerdict
from foreman.features.results import Merged, Observed, Opened, Published
from foreman.features.state import Action, Feature
from foreman.features.steps.role import ANSWERS
from foreman.model.dispatch import GateResult
from tests.support.features.cast import REPORTS

_commits = (f"{number:040x}" for number in count(1))


def ran(exit_code):
    return [GateResult("test", "make test", ".", "", exit_code, 1, "it says no", "")]


def red(order):
    return Observed(order.head if order.action == Action.TEST else next(_commits), ran(1))


def defect(order):
    return BrowserVerdict(verdict="FAIL", summary="No.", required_fixes=["The label is wrong."])


class Desk:
    def __init__(self, script=None, feature=None, mode="autonomous", **options):
        self.feature = feature or Feature(name="greet", request="Greet", mode=mode, **options)
        self.script = {part: list(turns) for part, turns in (script or {}).items()}
        self.played, self.most_at_once = [], 0

    def run(self, until=None):
        """Until nothing is ordered, or the part `until` is."""
        while True:
            flow.proceed(self.feature)
            orders = {_part(order): order for order in self.feature.orders.values()}
            self.most_at_once = max(self.most_at_once, len(orders))
            if not orders or until in orders:
                return self.feature
            part, order = next(iter(orders.items()))
            self.played.append(part)
            results.take(self.feature, order, self._result(part, order))

    def answer(self, gate, word="approve", **options):
        self.run()
        approvals.answer(self.feature, gate, word, source="human", **options)

    def _result(self, part, order):
        turn = self.script[part].pop(0) if self.script.get(part) else {}
        if callable(turn):
            return turn(order)
        if order.action in ANSWERS:
            return ANSWERS[order.action](**turn.get("report", REPORTS[order.action]))
        return {
            Action.OPEN: Opened("trunk", "0" * 40, "feature-greet", "0" * 40),
            Action.BUILD: Observed(next(_commits), ran(0)),
            Action.MERGE: Merged(next(_commits)),
            Action.TEST: Observed(order.head, ran(0)),
            Action.VERIFY: BrowserVerdict(verdict="PASS", summary="It greets."),
            Action.PUBLISH: Published("OPS-1", "https://git.test/a/b/pull/1", 1, "a/b", True),
        }[order.action]


def _part(order):
    return order.action if order.action == order.subject else f"{order.action}/{order.subject}"
