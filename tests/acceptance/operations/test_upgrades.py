from contextlib import closing, contextmanager
from datetime import timedelta

import pytest

from foreman.api import auth
from foreman.api.roles import Role, TokenHolder
from foreman.db.database import Database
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


@contextmanager
def transaction(url):
    with closing(Database(url)) as database, database.transaction() as connection:
        yield connection


def test_a_restore_revives_no_revoked_token(postgres, tmp_path):
    old, new = postgres.create("migrated"), postgres.create()
    fleet = Fleet(tmp_path, OPSEE_DATABASE_URL=old)
    with transaction(old) as connection:
        holders = (TokenHolder(name, Role.ADMIN) for name in ("kept", "leaked"))
        secrets = [auth.create(connection, holder, "test") for holder in holders]
    fleet.opsee("foreman db backup backup")
    with transaction(old) as connection:
        auth.revoke(connection, auth.named(connection, "leaked").id)
        auth.create(connection, TokenHolder("leaked", Role.ADMIN), "test")  # the name, used again

    # A new database cannot know which were revoked.
    for url, revoked, working in ((old, ["leaked"], ["kept"]), (new, ["kept", "leaked"], [])):
        said = fleet.json("foreman db restore --force backup", env={"OPSEE_DATABASE_URL": url})
        assert said["revoked_tokens"] == revoked
        with transaction(url) as connection:
            found = [auth.holder_of(connection, secret) for secret in secrets]
        assert [holder.name for holder in found if holder] == working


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
