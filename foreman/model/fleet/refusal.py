"""Something that the sandbox kept from a command, with the setting that would allow it."""

from dataclasses import dataclass
from typing import Literal

Setting = Literal["sandbox_read", "sandbox_write", "sandbox_network", "pass_env", "network"]

_CAUSES: dict[Setting, str] = {
    "sandbox_read": "is hidden by the sandbox",
    "sandbox_write": "cannot be written or connected to in the sandbox",
    "sandbox_network": "is not a public address, so the sandbox refused it",
    "pass_env": "is set on the host, but is not passed on",
    "network": "is not on the Run Recipe's list, so the sandbox refused it",
}
_ON_THE_HOST = "$OPSEE_HOME/config.toml, and restart the host"


@dataclass(frozen=True)
class Refusal:
    what: str
    setting: Setting

    def __str__(self) -> str:
        place = "the Run Recipe" if self.setting == "network" else _ON_THE_HOST
        remedy = f"To allow it, add it to {self.setting} in {place}."
        return f"{self.what} {_CAUSES[self.setting]}. {remedy}"
