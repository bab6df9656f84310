"""The values that a host knows to be secret: in its environment, and in the files it supplies."""

import re
from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha1
from pathlib import PurePosixPath
from urllib.parse import unquote

from foreman.model.secrets.dotenv import assignments, is_dotenv
from foreman.model.secrets.shapes import TOKEN, URL_PASSWORD, private_keys

# Each value, with what it is in words that give nothing away.
Secrets = dict[str, str]

# A larger file is data, such as a database to test with.
LARGEST_FILE_BYTES = 256 * 1024

# As YAML, JSON, TOML or `.npmrc` writes one. In a `.env` it finds what an app would pass over,
# such as a key that is commented out.
_SETTING = re.compile(
    r"""(?<![\w.-])([\w.-]{1,100})["']?[^\S\n]*(?:=|:(?=[ \t"']))[^\S\n]*+
        (?: "((?:\\.|[^"\\])*)" | '([^']*)' | (?![{\[])["']?(.*?)(?:[ \t]\#.*)?$ )""",
    re.MULTILINE | re.VERBOSE,
)
# As XML, PHP's `define` or a hash writes one.
_OTHER_SETTING = re.compile(
    r"""[<"']([\w.-]{1,100})(?:>([^<\n]+)</|["'] *(?:,|=>) *["']([^"'\n]+)["'] *[),])"""
)
# In a connection string, or in a `.netrc`.
_PASSWORD = re.compile(r"""(?:[;?&] ?(?:password|pwd)=|login \S+\s+password )([^\s;&"']+)""", re.I)
_BREAKS = re.compile(r'\\n|["\\\n]')
_SECRET_NAME = re.compile(
    r"(key|token|secret|passw(or)?d|passphrase|credential|webhook|\w_pwd|_(pass|pat|salt|dsn))s?\d*_"
    r"|_auth_$"
)
# These name something about a secret, such as where it is kept.
_ABOUT_A_SECRET = re.compile(
    r"_(public|publishable|max)_|_(path|file|dir|name|prefix|type|region|algorithm|header|host"
    r"|user|username|endpoint|ttl|expiry|timeout|length|algo|hasher|vault|mode|provider|store"
    r"|version|format|policy|(?<!webhook_)ur[li])_$"
)
# Such as SORT_KEY=created_at.
_ANY_KEY = re.compile(r"(?!.*(api|secret|private|access|sign|crypt|master|auth|pass|token)).*_key_")
_IDENTIFIER = re.compile(r"[a-z]+([_.][a-z]+)?")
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
_KEY_FILE = re.compile(r"key|secret|token|passw|credential")


def longest_first(secrets: Secrets) -> Secrets:
    """The order to redact in, so that no part of one survives another."""
    return dict(sorted(secrets.items(), key=lambda item: -len(item[0])))


def is_placeholder(value: str) -> bool:
    """Such as `postgres`, `change-me` or `${API_KEY}`."""
    short = len(value) <= _LONGEST_PLACEHOLDER
    return bool(_STAND_IN.fullmatch(value) or (short and _PLACEHOLDER.fullmatch(value.lower())))


def in_variables(variables: Mapping[str, str], whose: str = "the host") -> Secrets:
    return {
        secret: f"the value of {whose}'s {name}"
        for name, value in variables.items()
        for secret in _usable(_in_setting(name, value))
    }


def in_file(name: str, content: bytes) -> Secrets:
    text = re.sub(r"\r\n?", "\n", content.decode("utf-8-sig", "surrogateescape"))
    file_name = PurePosixPath(name).name.lower()
    unnamed = [line for _, lines in private_keys(text) for line in lines] + TOKEN.findall(text)
    unnamed += [*_url_passwords(text), *_PASSWORD.findall(text)]
    if "pgpass" in file_name:
        unnamed += [line.rpartition(":")[2] for line in text.split("\n") if line.count(":") > 3]
    if _KEY_FILE.search(file_name) and len(text.split()) == 1 and "\0" not in text:
        unnamed.append(text)
    found = dict.fromkeys(_usable(unnamed), f"a secret from {name}")
    loaded = assignments(text) if is_dotenv(name) else []
    for setting, *value in (*loaded, *_SETTING.findall(text), *_OTHER_SETTING.findall(text)):
        secrets = _usable(_in_setting(setting, "".join(value)))
        found |= dict.fromkeys(secrets, f"the value of {setting} from {name}")
    return found


def as_a_whole(name: str, content: bytes) -> Secrets:
    """Its id in git, by which an exact copy is known whatever its format."""
    blob = sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()
    return {blob: f"a copy of {name}"} if content.strip() else {}


def names_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(words := _words(name))) and not _ABOUT_A_SECRET.search(words)


def _words(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", f"_{name}_").lower()


def _in_setting(name: str, value: str) -> Iterator[str]:
    yield from _url_passwords(value)
    is_a_lookup_key = _ANY_KEY.fullmatch(_words(name)) and _IDENTIFIER.fullmatch(value)
    if names_a_secret(name) and not is_a_lookup_key:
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
