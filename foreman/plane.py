"""What the control plane lends to each of its API services and periodic jobs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from foreman.db.database import Database
from foreman.home import Home
from foreman.model.fleet.endpoint import Endpoint
from foreman.settings import Settings


@dataclass(frozen=True)
class ControlPlane:
    home: Home
    settings: Settings
    environ: Mapping[str, str] = field(repr=False)
    database: Database
    ask_for_tick: Callable[[], None]
    # Where the gateway listens, if it does.
    endpoint: Endpoint | None = None
