import base64
import json
import random

import pytest

from foreman.model.secrets import known
from foreman.model.secrets.redaction import Redactor, redact
from foreman.model.secrets.scanning import Scanner
from tests.support.secrets import KEY, KEY_LINES, TOKEN


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("export API_KEY=made-up-1 # rotate", "export API_KEY=[redacted] # rotate"),
        ('DB_PASSWORD="one two three"', 'DB_PASSWORD="[redacted]"'),
        ("DB_PASSWORD=one two three ", "DB_PASSWORD=[redacted] "),
        ("DB_PASSWORD=it's-made#up", "DB_PASSWORD=[redacted]"),
        ("  export\tapp.token\t=\t'made-up-1'", "  export\tapp.token\t=\t'[redacted]'"),
        ('KEY="first-line\nsecond-line"', 'KEY="[redacted]\n[redacted]"'),
        (r'KEY="first-line\nsecond-line"', r'KEY="[redacted]\n[redacted]"'),
        ('KEY="never-closed', 'KEY="[redacted]'),
        ("KEY=\nMODE=development\nTOKEN=short", "KEY=\nMODE=development\nTOKEN=short"),
    ],
)
def test_a_secret_is_redacted_however_it_is_written(written, shown):
    assert redact(written, sorted(known.in_file(".env", written.encode()), key=len)) == shown


@pytest.mark.parametrize(
    "token",
    [
        "ghp_" + "a1" * 18,
        "github_pat_" + "A_1" * 20,
        "glpat-" + "x-y" * 8,
        "sk-ant-api03-" + "Zz-_" * 10,
        "sk-" + "b2" * 24,
        "sk_live_" + "c3" * 12,
        "AKIA" + "Q7" * 8,
        "xoxb-" + "12-" * 8 + "z",
        "opsee_" + "0f" * 24,
        "eyJ" + "a" * 12 + ".eyJ" + "b" * 12 + "." + "c" * 12,
    ],
)
def test_a_token_that_nobody_declared_is_redacted_by_its_shape(token):
    assert redact(f'{{"text": "key={token}\\n"}}', ()) == '{"text": "key=[redacted]\\n"}'


def test_redaction_takes_a_urls_password_and_leaves_ordinary_text():
    assert redact("postgres://app:hunter2@db/x", ()) == "postgres://app:[redacted]@db/x"
    ordinary = f"task-{'a' * 20} at {'3f' * 20}, see https://x.example:8080/a@b and git@host:a.git"
    assert redact(ordinary, ()) == ordinary


def test_a_word_that_ends_as_a_token_begins_is_left_alone():
    names = f"task-{'3f' * 20} disk-admin-panel-for-the-warehouse work_live_updates_in_one_stream"
    assert redact(names, ()) == names
    for before in (r"a\n", r"\u003e", "%3a", "\x1b[1m", ""):
        assert redact(f"{before}sk-proj-{'a' * 30}", ()) == f"{before}[redacted]"


@pytest.mark.parametrize("spell", [str, json.dumps])
def test_a_secret_is_redacted_though_a_part_of_it_is_coloured(spell):
    line = "\x1b[01;31m\x1b[K{}\x1b[m\x1b[K{} and \x1b[1mmore"
    for start, rest in (("ghp_", "a" * 36), ("hunter", "2"), ("bearer ", "b" * 30)):
        assert redact(spell(line.format(start, rest)), ["hunter2"]) == spell("[redacted] and more")
    assert redact(spell(line), ["hunter2"]) == spell(line)


SHOWN_AS = {
    "plain": lambda key: key,
    "CRLF": lambda key: key.replace("\n", "\r\n"),
    "numbered": lambda key: "".join(f"{n:6}\t{it}\n" for n, it in enumerate(key.split("\n"))),
    "by grep": lambda key: "".join(f"keys/dev.pem:{it}\n" for it in key.split("\n")),
    "in a diff": lambda key: "".join(f"+{it}\n" for it in key.split("\n")),
    "in JSON": lambda key: json.dumps({"output": key, "after": "kept"}),
    "in JSON twice": lambda key: json.dumps({"output": json.dumps({"private_key": key})}),
    "on one line": lambda key: key.replace("\n", " "),
    "encrypted": lambda key: key.replace("-\n", "-\nProc-Type: 4,ENCRYPTED\nDEK-Info: A,1\n\n", 1),
}


@pytest.mark.parametrize("how", SHOWN_AS)
def test_a_private_key_is_redacted_and_found_however_it_is_shown(how):
    text = SHOWN_AS[how](KEY)
    by_line = "\n".join(map(Redactor(()), text.split("\n")))
    for shown in (redact(text, ()), by_line):
        assert not [line for line in KEY_LINES if line[1:] in shown]
        assert "END RSA" in shown
        if "JSON" in how:
            assert json.loads(shown).keys() == json.loads(text).keys()
    assert [hit.what for hit in Scanner({}).scan([text.encode()])] == ["a private key"]


def test_output_after_a_key_or_a_bare_header_is_left_alone():
    redactor, after = Redactor(()), ["done", "3f" * 20]
    assert [*map(redactor, [*KEY.splitlines(), *after])][-2:] == after
    source = f'HEADER = "{KEY.splitlines()[0]}"\n' + "pass\n" * 80 + after[1]
    assert "\n".join(map(Redactor(()), source.split("\n"))) == redact(source, ()) == source
    assert Scanner({}).scan([source.encode()]) == []


@pytest.mark.parametrize(
    ("name", "content", "secrets"),
    [
        (".env", "\ufeffapi_key=made-up-1\r\n\r\nMODE=development\r\n", {"made-up-1"}),
        (".env", "DATABASE_URL=postgres://app:made%21up-1@db/x", {"made%21up-1", "made!up-1"}),
        (".env", "SMTP_PASS=hunter2\nSECRET_KEY_BASE=made-up-1", {"hunter2", "made-up-1"}),
        (".env", "DB_PASSWORD=postgres\nURL=postgres://postgres:postgres@db/x", set()),
        (".env", "A_KEY=your-api-key-here\nB_KEY=${A_KEY}\nC_KEY=<ask the team>", set()),
        (".env", "TOKEN_URL=https://x.example/token\nKEYCLOAK_REALM=warehouse", set()),
        (".env", "TLS_KEY=./certs/dev.pem\nNEXT_PUBLIC_MAP_KEY=made-up-1", set()),
        ("a.json", '{"db": {"host": "warehouse", "clientSecret": "made-up-1"}}', {"made-up-1"}),
        ("a.yml", "db:\n  host: warehouse\n  password: made-up-1 # old\n", {"made-up-1"}),
        (".npmrc", "//registry.example/:_authToken=made-up-1\n", {"made-up-1"}),
        ("config/master.key", "0f1e2d3c4b5a\n", {"0f1e2d3c4b5a"}),
        (".env", "SORT_KEY=created_at\nSESSION_KEY=connect.sid\nPASSWORD_HASHER=argon2id", set()),
        (".env", "MAPS_KEY=made-up-word\nAPI_KEY=made_up", {"made-up-word", "made_up"}),
        (".env", "DB=Server=db;User Id=sa;Password=made-up-1;", {"made-up-1"}),
        (".env", r'''export API_KEY="made\"up-1"''', {'made"up-1', r"made\"up-1"}),
        (".env", r"API_KEY='it\'s-made-up'", {"it's-made-up"}),
        (".env", "A=made-up\nAPI_KEY=${A}-and-1", {"${A}-and-1"}),
        (".env", "# API_KEY=made-up-1\nAPI_KEY='made-up-2\nPORT=1", {"made-up-1", "made-up-2"}),
        (".pgpass", "db:5432:app:app:made-up-1\n", {"made-up-1"}),
        (".netrc", "machine x.example login app password made-up-1\n", {"made-up-1"}),
        ("a.php", 'define( "DB_PASSWORD", "made-up-1" );', {"made-up-1"}),
        ("a.xml", "<id>warehouse</id><password>made-up-1</password>", {"made-up-1"}),
        ("dev.pem", KEY, set(KEY_LINES[:-1])),
    ],
)
def test_the_secrets_of_a_hosts_file(name, content, secrets):
    assert known.in_file(name, content.encode()).keys() == secrets


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_files_line_ends_do_not_hide_its_secrets(line_end):
    content = line_end.join(["API_TOKEN=made-up-1", "DB_PASSWORD=made-up-2", "PORT=3000"])
    assert known.in_file(".env", content.encode()).keys() == {"made-up-1", "made-up-2"}


def test_a_private_key_in_base64_is_found_and_a_certificate_is_not():
    key, other = (base64.b64encode(KEY.replace("PRIVATE", it).encode()) for it in ("PRIVATE", "X"))
    assert [len(Scanner({}).scan([b"tls: " + it])) for it in (key, other)] == [1, 0]
    assert len(redact(key.decode(), ())) < 15


def test_a_variable_is_secret_by_its_name():
    variables = {"AWS_SECRET_ACCESS_KEY": "made-up-1", "GIT_AUTHOR_NAME": "Night Shift"}
    assert known.in_variables(variables | {"PWD": "/work/shop"}).keys() == {"made-up-1"}


@pytest.mark.parametrize("before", ["", "a", "ab"])
def test_a_hosts_value_is_found_in_base64(before):
    content = base64.b64encode(f"{before}made-up-value-1\n".encode())
    assert Scanner({"made-up-value-1": ""}).scan([content])[0].is_the_hosts


def test_a_secret_is_found_across_chunks_and_at_its_line():
    content = b"line\n" * 20_000 + TOKEN.encode()
    [hit] = Scanner({}).scan([content[:-10], content[-10:]])
    assert (hit.what, hit.line, TOKEN in repr(hit)) == ("an access token", 20_001, False)


def test_placeholders_and_chance_are_no_secrets():
    noise = base64.b64encode(random.Random(1).randbytes(300)).decode()
    text = f"""postgres ghp_{"x" * 36} AKIAIOSFODNN7{"EXAMPLE"} Bearer {"a_test_" * 5}
        {noise}AIza{noise} https://user:pass@x.example"""
    assert Scanner({"postgres": ""}).scan([text.encode()]) == []
