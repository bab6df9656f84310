"""The values that a host knows to be secret: in its environment, and in the files it supplies."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePosixPath
from urllib.parse import unquote

from foreman.model.secrets.shapes import TOKEN, URL_PASSWORD, private_keys

# As a `.env`, YAML, JSON, TOML or `.npmrc` file writes one.
_SETTING = re.compile(
    r"""(?<![\w.-])([\w.-]{1,100})["']?[^\S\n]*(?:=|:(?=[ \t"']))[^\S\n]*+
        (?: "((?:\\.|[^"\\])*)" | '([^']*)' | (?![{\[])["']?(.*?)(?:[ \t]\#.*)?$ )""",
    re.MULTILINE | re.VERBOSE,
)
_BREAKS = re.compile(r'\\n|["\\\n]')
_SECRET_NAME = re.compile(
    r"(key|token|secret|passw(or)?d|passphrase|credential|webhook|\w_pwd|_(pass|pat|salt|dsn))s?\d*_"
    r"|_auth_$"
)
# These name something about a secret, such as where it is kept.
_ABOUT_A_SECRET = re.compile(
    r"_(public|publishable|max)_|_(path|file|dir|name|prefix|type|region|algorithm|header|host"
    r"|user|username|endpoint|ttl|expiry|timeout|length|(?<!webhook_)ur[li])_$"
)
_STAND_IN = re.compile(
    r"<.*>|\$\{.*\}|\$[A-Z_]+|\{\{.*\}\}|(~|\.\.?|/(home|root|etc|usr|var|run|tmp|opt|srv))/\S*"
)
_PLACEHOLDER = re.compile(
    r"(postgres(ql)?|mysql|mariadb|mongo(db)?|redis|rabbitmq|minio|elastic|localhost|local|docker"
    r"|admin|root|guest|user|password|passwd|pass|secret|token|key|api|app|db|access|jwt"
    r"|change|replace|insert|your|me|it|this|here|goes|in|to|be|set|not|none|null|true|false|todo"
    r"|example|sample|dummy|placeholder|default|development|dev|production|testing|test"
    r"|123456789|12345678|123456|1234|123|[x0*._ -])+"
)
_LONGEST_PLACEHOLDER = 60
_KEY_FILE = re.compile(r"key|secret|token|passw|credential|\.(p12|pfx|jks|der|gpg)$")


def longest_first(values: Iterable[str]) -> tuple[str, ...]:
    """The order to redact in, so that no part of one survives another."""
    return tuple(sorted(set(values), key=len, reverse=True))


def is_placeholder(value: str) -> bool:
    """Such as `postgres`, `change-me` or `${API_KEY}`."""
    short = len(value) <= _LONGEST_PLACEHOLDER
    return bool(_STAND_IN.fullmatch(value) or (short and _PLACEHOLDER.fullmatch(value.lower())))


def in_variables(variables: Mapping[str, str]) -> set[str]:
    return _usable(piece for pair in variables.items() for piece in _in_setting(*pair))


def in_file(name: str, content: bytes) -> set[str]:
    text = content.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")
    found = {line for _, lines in private_keys(text) for line in lines} | {*TOKEN.findall(text)}
    found |= {*_url_passwords(text)}
    for setting, *value in _SETTING.findall(text):
        found |= {*_in_setting(setting, "".join(value))}
    if _KEY_FILE.search(PurePosixPath(name).name.lower()):
        if "\0" in text:
            # The end of a binary key, which is enough to know a copy by.
            found.add(content.rstrip(b"\0")[-32:].decode(errors="surrogateescape"))
        elif len(text.split()) == 1:
            found.add(text)
    return _usable(found)


def _in_setting(name: str, value: str) -> Iterator[str]:
    yield from _url_passwords(value)
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", f"_{name}_").lower()
    if _SECRET_NAME.search(words) and not _ABOUT_A_SECRET.search(words):
        # In pieces too, since a key of several lines or a value with escapes is printed otherwise.
        yield from (it for it in (value, *_BREAKS.split(value)) if not it.startswith("-----"))


def _url_passwords(text: str) -> Iterator[str]:
    for _, password in URL_PASSWORD.findall(text):
        yield from (password, unquote(password))


def _usable(values: Iterable[str]) -> set[str]:
    """Anything shorter would be found in ordinary words."""
    stripped = (value.strip() for value in values)
    return {
        value
        for value in stripped
        if len(value) >= (8 if value.isalpha() or value.isdigit() else 7)
        and not is_placeholder(value)
    }
