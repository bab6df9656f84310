"""`opsee foreman db`. These run on the control plane's machine, and go straight to Postgres."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cli.options import json_option
from cli.output import note, print_json, say
from cli.session import Session, pass_session
from foreman.errors import BadInput

if TYPE_CHECKING:
    from foreman.local.backup import DatabaseAdmin


@click.group()
def db() -> None:
    """Upgrade, back up and restore the fleet's database.

    \b
    Example:
      opsee foreman db backup foreman.dump
    """


@db.command()
@json_option
@pass_session
def upgrade(session: Session, as_json: bool) -> None:
    """Bring the database to this release's schema. `up` does the same.

    \b
    Example:
      opsee foreman db upgrade
    """
    with _maintaining(session, alone=True) as database:
        before = database.revision()
        database.upgrade()
        after = database.revision()
    if as_json:
        print_json({"from": before, "to": after})
    elif before == after:
        say(f"The database already has schema {after}.")
    else:
        say(f"The database now has schema {after}. It had {before or 'none'}.")


@db.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--force", is_flag=True, help="Overwrite FILE.")
@json_option
@pass_session
def backup(session: Session, file: Path, force: bool, as_json: bool) -> None:
    """Write the whole database to FILE. The fleet may be running.

    \b
    Example:
      opsee foreman db backup foreman.dump
    """
    if file.exists() and not (force and file.is_file()):
        raise BadInput(f"{file} exists. Choose another name, or overwrite a file with --force.")
    with _maintaining(session, alone=False) as database:
        database.back_up(file)
        schema = database.revision()
    if as_json:
        print_json({"file": str(file.absolute()), "bytes": file.stat().st_size, "schema": schema})
    else:
        say(f"Wrote {file}: {file.stat().st_size:,} bytes, schema {schema}.")


@db.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--force", is_flag=True, help="Replace a database that is not empty.")
@json_option
@pass_session
def restore(session: Session, file: Path, force: bool, as_json: bool) -> None:
    """Put a backup in the database's place, and upgrade it. The fleet must be down.

    \b
    Example:
      opsee foreman db restore foreman.dump
    """
    with _maintaining(session, alone=True) as database:
        revoked = database.restore(file, session.home.path, replace=force)
        schema = database.revision()
    if as_json:
        print_json({"file": str(file.absolute()), "schema": schema, "revoked_tokens": revoked})
    else:
        say(f"Restored {file}. To go on from there: opsee foreman up")
    if revoked:
        note(
            f"These tokens are revoked, since they did not work here before: {', '.join(revoked)}. "
            "To make one again: opsee token create NAME"
        )


def _maintaining(session: Session, *, alone: bool) -> "AbstractContextManager[DatabaseAdmin]":
    from foreman.local.backup import maintaining

    if session.remote and not (session.home.settings().database_url or session.fleet.running()):
        raise BadInput(
            f"This home's commands go to {session.remote.url}. Run `db` on that machine, or set "
            "OPSEE_DATABASE_URL."
        )
    return maintaining(session.fleet, alone=alone)
