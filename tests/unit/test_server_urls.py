import pytest

from foreman.db.database import Database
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
