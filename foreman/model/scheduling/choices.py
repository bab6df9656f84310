"""Which Account and model take each role's turns for one Task.

The first of these that names a role decides: the Task's labels, its Run, the recipe.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from foreman.errors import BadInput
from foreman.model import roles
from foreman.model.fleet.account import Account
from foreman.model.scheduling.choice import Choice, Models, in_label, read_models
from foreman.model.scheduling.pins import ANYWHERE, is_unreadable, route_of, route_to


@dataclass(frozen=True)
class Choices:
    labels: Sequence[str] = ()
    run: Models = field(default_factory=dict)
    # The recipe's, as a host last read them.
    recipe: Models = field(default_factory=dict)
    # Whether the Run has an --account.
    has_account: bool = False
    # While the Task is escalated, those who take the Worker's place.
    escalated_to: Sequence[str] = ()
    own_role: str | None = None

    def role(self, step: str) -> str | None:
        role = roles.role_of(step, self.own_role)
        return roles.ESCALATION if self.escalated_to and role == roles.WORKER else role

    def of(self, role: str | None) -> list[Choice]:
        return self._chosen(role)[0]

    def route(self, role: str | None) -> str:
        pinned, (chosen, routes) = route_of(self.labels), self._chosen(role)
        if routes and Choice() not in chosen and not is_unreadable(pinned):
            return route_to(chosen)
        return pinned

    def model(self, role: str | None, account: Account) -> str | None:
        """Never one that was chosen for another vendor or Account."""
        suited = [it for it in self.of(role) if it.model and it.suits(account)]
        best = min(suited, key=lambda it: it.account is None, default=None)
        return best.model if best else account.model

    def _chosen(self, role: str | None) -> tuple[list[Choice], bool]:
        """And whether they decide the Account too. A pin, or --account, that comes before them
        leaves them only the model."""
        unpinned = route_of(self.labels) == ANYWHERE
        for models, routes in (
            ({roles.ESCALATION: self.escalated_to}, True),
            (self._own(), True),
            (self.run, unpinned),
            (self.recipe, unpinned and not self.has_account),
        ):
            for name in roles.names_of(role) if role else ():
                if models.get(name):
                    return [Choice.of(it) for it in models[name]], routes
        return [], False

    def _own(self) -> Models:
        with suppress(BadInput):  # then it routes nowhere
            return read_models(filter(None, map(in_label, self.labels)))
        return {}
