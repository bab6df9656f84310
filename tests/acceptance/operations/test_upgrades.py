from datetime import timedelta

import pytest

from foreman.errors import ForemanError
from foreman.worker.host import WorkerHost
from tests.flows.db.stored import Stored, rows
from tests.support.fleet import Fleet
from tests.support.waiting import until


@pytest.fixture
def released_url(postgres, tmp_path):
    return Stored("0001", tmp_path).load(postgres.create(), timedelta(hours=1))


def test_a_restore_is_whole_or_changes_nothing(released_url, postgres, tmp_path):
    fleet = Fleet(tmp_path, OPSEE_DATABASE_URL=released_url)
    fleet.opsee("foreman db upgrade")
    whole, backup = rows(released_url), tmp_path / "a backup"
    fleet.opsee("foreman db backup", backup)
    assert backup.stat().st_mode & 0o077 == 0
    assert "exists" in fleet.opsee("foreman db backup", backup, expect=2).stderr
    (tmp_path / "short").write_bytes(backup.read_bytes()[:-200])

    assert "not empty" in fleet.opsee("foreman db restore", backup, expect=2).stderr
    assert "not a whole backup" in fleet.opsee("foreman db restore --force short", expect=2).stderr
    assert rows(released_url) == whole

    elsewhere = {"OPSEE_DATABASE_URL": postgres.create("migrated")}
    fleet.opsee("foreman db restore", backup, env=elsewhere)
    assert rows(elsewhere["OPSEE_DATABASE_URL"]) == whole


def test_a_newer_schema_stops_a_running_host_and_every_change(workshop):
    # Not one of the workshop's, which would be kept up from another thread.
    host = WorkerHost(workshop.plane.home, "north", None, workshop.env, workshop.url, lambda: None)
    host.join(1)
    workshop.query("UPDATE alembic_version SET version_num = '9999' RETURNING 1")

    with pytest.raises(ForemanError, match="schema 9999"):
        host.keep_up()
    assert "schema 9999" in workshop.opsee("token create ana", expect=1).stderr
    assert workshop.query("SELECT * FROM api_tokens") == []


def test_a_host_that_waits_for_a_migration_says_so_meanwhile(released_url, tmp_path):
    servers = {
        "OPSEE_DATABASE_URL": released_url,
        "OPSEE_BROKER_URL": f"redis+socket://{tmp_path}/r",
    }
    with Fleet(tmp_path, **servers) as fleet:
        host = fleet.start("foreman worker --name north --all-accounts")
        said = until(lambda: host.output.read_text(), "the host to speak")
        assert ("server.awaited" in said, "migrates it" in said) == (True, True), said
