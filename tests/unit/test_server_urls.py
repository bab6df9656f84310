import pytest

from foreman.db.database import Database
from foreman.db.url import needs_verifying, parse_url
from foreman.errors import BadInput
from tasks.app import make_app


@pytest.mark.parametrize(
    ("connect", "url", "expected"),
    [
        (make_app, "redis://:hunter2/x@127.0.0.1:1/0", "percent-encode"),
        (make_app, "redis://:hunter2@127.0.0.1:1/opsee", "Write it like"),
        (make_app, "rediss://:hunter2@127.0.0.1:1/0?ssl_cert_reqs=yes", "ssl_cert_reqs=required"),
        (Database, "postgresql://me:x@hunter2@127.0.0.1:1/opsee", "%40"),
        (Database, "postgresql://me:hunter2@127.0.0.1:1/opsee?sslmod=require", 'option "sslmod"'),
    ],
)
def test_a_mistyped_url_is_explained_without_its_password(connect, url, expected):
    with pytest.raises(BadInput, match=expected) as caught:
        connect(url)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "environ", "verified"),
    [
        ("db.example/x", {}, True),
        ("db.example/x", {"PGSSLMODE": "prefer"}, True),
        ("/x", {"PGHOST": "db.example"}, True),
        ("/x?host=localhost:1&host=db.example:2", {}, True),
        ("localhost/x?hostaddr=192.0.2.1", {}, True),
        ("localhost/x?sslrootcert=ca.pem", {}, True),
        ("db.example/x?sslmode=disable", {}, False),
        ("db.example/x?sslmode=require", {}, False),
        ("localhost/x", {}, False),
        ("[::1]:5432/x", {}, False),
        ("/x?host=/run/postgresql", {}, False),
    ],
)
def test_postgres_elsewhere_is_verified_unless_its_url_says_otherwise(url, environ, verified):
    assert needs_verifying(parse_url(f"postgresql://me@{url}"), environ) == verified
