"""A host that joins by invite: using the invite, and what its home keeps for later starts."""

import json
from collections.abc import Iterable
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote, urlencode

from foreman.api.client import Client
from foreman.api.generated import access_pb2 as pb
from foreman.api.generated.access_pb2_grpc import AccessStub
from foreman.api.pinning import find_fleet
from foreman.db.database import Database
from foreman.db.migrate import REVISION
from foreman.errors import BadInput, ForemanError, NotAllowed, Unavailable
from foreman.fleet import accounts
from foreman.git.config import replace_file
from foreman.home import Home
from foreman.local.servers import Addresses
from foreman.model.fleet.account import check_name
from foreman.model.fleet.invite import CANNOT_START, FLEET_NAME, REVOKED, Invite
from foreman.model.secrets.digest import digest_of


@dataclass(frozen=True)
class Membership:
    name: str
    address: str
    secret: str = field(repr=False)
    # Celery puts it in the names of the channels that Flower listens to.
    broker_database: int
    # So that the line that joined can be run again.
    invite_digest: str

    def addresses(self, home: Home) -> Addresses:
        """Both servers are at the fleet's one port."""
        trusted, at = _authority_file(home, self.name), f"{self.name}:{self.secret}@{self.address}"
        # TLS ends at the gateway, so a password cannot be bound to it.
        postgres = {"sslmode": "verify-ca", "sslrootcert": trusted, "channel_binding": "disable"}
        postgres |= {"gssencmode": "disable"}
        redis = {"ssl_cert_reqs": "required", "ssl_ca_certs": trusted}
        redis |= {"ssl_server_name": FLEET_NAME}
        return Addresses(
            f"postgresql://{at}/fleet?{urlencode(postgres, safe='/', quote_via=quote)}",
            f"rediss://{at}/{self.broker_database}?{urlencode(redis, safe='/', quote_via=quote)}",
        )


def join(home: Home, written: str, name: str | None) -> Membership:
    """Nothing is written unless the fleet takes the invite."""
    invite = Invite.parse(written)
    used = digest_of(invite.secret)
    if earlier := [it for it in _memberships(home) if it.invite_digest == used]:
        return _named(earlier, name)
    fleet = find_fleet(invite.addresses, invite.fingerprint)
    with closing(Client(replace(fleet, token=invite.secret))) as api:
        request = pb.JoinRequest(version=version("opsee-foreman"), schema=REVISION, name=name)
        given = api.call(api.stub(AccessStub).JoinFleet, request)
    check_name(given.name, "a host")
    joined = Membership(given.name, fleet.address, given.secret, given.broker_database, used)
    try:
        (home.hosts / joined.name).mkdir(exist_ok=True)
        replace_file(_authority_file(home, joined.name), fleet.authority.encode())
        replace_file(home.membership_file(joined.name), json.dumps(asdict(joined)).encode())
    except OSError as error:
        raise ForemanError(
            f"The credential cannot be kept in {home.hosts}: {error.strerror}. Mend that, and "
            f"then revoke host {joined.name} and invite it again."
        ) from None
    return joined


def find(home: Home, name: str | None) -> Membership | None:
    """For a start with no invite. None if this home has used none for that name."""
    found = _memberships(home)
    is_invited = any(name is None or it.name.lower() == name.lower() for it in found)
    return _named(found, name) if is_invited else None


def check(home: Home, joined: Membership, account_names: Iterable[str]) -> None:
    """Raises what would keep the host from starting. A fleet that is down may come back."""
    try:
        with (
            closing(Database(joined.addresses(home).database_url)) as database,
            database.transaction() as connection,
        ):
            for name in account_names:
                accounts.by_name(connection, name)
    except Unavailable as error:
        if REVOKED in str(error):
            raise NotAllowed(CANNOT_START) from None


def _named(found: list[Membership], name: str | None) -> Membership:
    meant = [it for it in found if name is None or it.name.lower() == name.lower()]
    if len(meant) != 1:
        have = ", ".join(it.name for it in found)
        raise BadInput(
            f"This home has joined as {have}. Give that as --name, or --join with a new invite."
        )
    return meant[0]


def _memberships(home: Home) -> list[Membership]:
    return [_read(home.membership_file(name)) for name in home.joined_as()]


def _read(file: Path) -> Membership:
    try:
        return Membership(**json.loads(file.read_bytes()))
    except (OSError, ValueError, TypeError):
        raise BadInput(f"{file} is damaged. Delete it, and join with a new invite.") from None


def _authority_file(home: Home, name: str) -> Path:
    return home.hosts / name / "fleet.pem"
