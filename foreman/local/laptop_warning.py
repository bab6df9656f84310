"""Noticing a machine that will go to sleep with its Workers on it."""

import subprocess
import sys
from pathlib import Path

POWER_SUPPLIES = Path("/sys/class/power_supply")


def laptop_warning() -> str | None:
    """None when in doubt: a false warning on every server would teach people to ignore it."""
    mac = sys.platform == "darwin"
    try:
        if not (_mac_has_battery() if mac else any(map(_is_own_battery, POWER_SUPPLIES.glob("*")))):
            return None
    except (OSError, subprocess.SubprocessError):
        return None
    awake = "caffeinate -i" if mac else "systemd-inhibit --what=sleep"
    return (
        "This machine has a battery. When a laptop sleeps its turns stop, and go on only when it "
        f"wakes or another host takes them. Keep it awake ({awake} opsee foreman up), or run "
        "`opsee foreman service install` on a machine that is always on."
    )


def _is_own_battery(supply: Path) -> bool:
    """That of a wireless mouse has the scope Device."""
    scope = supply / "scope"
    peripheral = scope.exists() and scope.read_text().strip() == "Device"
    return (supply / "type").read_text().strip() == "Battery" and not peripheral


def _mac_has_battery() -> bool:
    asked = subprocess.run(["pmset", "-g", "batt"], capture_output=True, timeout=5)
    return b"InternalBattery" in asked.stdout
