"""Submitting the plans of other tools."""

import shutil
import subprocess

from tests.support.fleet import reporting
from tests.unit.model.test_imported_plans import SAMPLES, beads


def changes(fleet, file, origin):
    submitted = fleet.json("foreman submit", file, "--repo", origin.url)
    assert submitted["initiative"] == 1
    return {it["key"]: it["change"] for it in submitted["tasks"]}, submitted["warnings"]
