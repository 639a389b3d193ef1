"""How a secret is recognised: by the name that it stands under, by its file, or by its form."""

import functools
import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

HIDDEN = "[hidden]"

_CREDENTIAL = re.compile(
    r"""(?x) (^|_) (
      (api|access|secret|private|auth|licen[cs]e|subscription|signing|encryption)_?keys?
    | (kaggle|wandb|comet|neptune|openai|anthropic|gemini|hf|aws|azure|github)_key
    | (api|auth|access|hf)?token | secrets? | secret_value | credentials? | authorization
    | (pg|db)?pass(words?|wd|phrase) | (?<=_)pwd | (db|sql|mail|smtp|user|admin)_pass
    ) (_?\d+)? $"""
)
# In this field most tokens are pieces of text.
_OF_A_TOKENISER = re.compile(
    r"""(?x) (^|_) (
      pad|padding|eos|bos|sos|eot|unk|unknown|oov|sep|separator|cls|class|mask|blank|special
    | start|end|stop|first|last|next|target|trigger|placeholder|instance|image|word|sentinel
    | prefix|suffix|split|delimiter|per|max|min
    ) _token $"""
)
_FILE = re.compile(
    r"""(?xi) \.env(rc|\.(?!example|sample|template).+)? | .+\.(env|pem|p12|pfx|key)
    | kaggle(\ ?\(\d+\))?\.json | [._]netrc | \.(pgpass|pypirc|npmrc|git-credentials|boto|s3cfg)
    | (client_secret|service[-_]account).*\.json | stored_tokens | id_(rsa|dsa|ecdsa|ed25519)"""
)
_SUFFIXES_OF_SECRETS = ("", ".txt", ".json", ".yml", ".yaml", ".toml", ".ini", ".cfg", ".pickle")

# Markdown puts a backslash before each sign. Each pattern begins with plain letters, which are
# found quickly.
_FORMS = [
    (name, re.compile(pattern))
    for name, pattern in [
        ("HF_TOKEN", r"hf\\?_[A-Za-z0-9]{30,}"),
        ("GITHUB_TOKEN", r"gh[pousr]\\?_[A-Za-z0-9]{30,}"),
        ("GITHUB_TOKEN", r"github\\?_pat\\?_[\w\\]{30,}\w"),
        ("GITLAB_TOKEN", r"glpat\\?-[\w\\-]{18,}\w"),
        ("KAGGLE_API_TOKEN", r"KGAT\\?_\w{20,}"),
        ("API_KEY", r"sk\\?-(?:[A-Za-z0-9]{32,}|(?:proj|ant|or|svcacct)\\?-[\w\\-]{24,}\w)"),
        ("SLACK_TOKEN", r"xox[abprs]\\?-[\w\\-]{20,}\w"),
        ("AWS_ACCESS_KEY", r"A[KS]IA[0-9A-Z]{16}\b"),
        ("GOOGLE_API_KEY", r"AIzaSy(?:\\?[\w-]){33}"),
        ("WEB_TOKEN", r"eyJ[\w\\-]{10,}\.eyJ[\w\\-]{10,}\.[\w\\-]{10,}\w"),
        ("PRIVATE_KEY", r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.{40,}?(?:-----END.*?KEY-----|\Z)"),
    ]
]
_BEARER = re.compile(r"Bearer (?P<value>(?=\S*[\d_])[\w\\.~+/-]{12,}=*)")
_URL_PASSWORD = re.compile(
    r""":\\?/\\?/[^\s/:"'<>]*:(?!\d+[,;?#|])(?P<value>[^\s/"'<>]*[^\s/"'<>\\])\\?@"""
)
_URL_USER = re.compile(r":\\?/\\?/(?P<value>[\w\\-]+)(?::x-oauth-basic|:)?\\?@")
# Sixteen letters and digits in a row, of both kinds, are no word.
_RANDOM = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{16,}")
# Where a library takes a secret without naming it as one.
_LOGINS = [
    (name, re.compile(pattern))
    for name, pattern in [
        ("LOGIN_KEY", r"""login\((?:[^()\n]*, *key=|key=)?["'](?P<value>[\w-]{16,})["'] *[,)]"""),
        ("LOGIN_KEY", r"login (?:--\S+ )*(?P<value>(?=[A-Za-z]*\d)[A-Za-z0-9][\w-]{15,})"),
        ("PASSWORD", r"""(?:auth ?= ?|Auth|login)\([^(),\n]+, *["'](?P<value>[^"'\s]+)["']\)"""),
        ("PASSWORD", r"""(?i); ?pwd=(?P<value>[^\s"';]+)"""),
        (
            "AUTHORIZATION",
            r"""uthorization\W{1,5}(?i:token|basic|apikey) (?P<value>[\w+/=.-]+)""",
        ),
    ]
]
_NAME = r"(?<![\w-])(?P<name>[\w-]*?(?i:key|token|secret|pass|pwd|credential|authoriz)[\w-]*)"
# As in `name: str = "value"`, `{"name": "value"}` and `environ["NAME"] = "value"`.
_QUOTED = re.compile(
    _NAME + r"""["']?\]?(?::[\w\[\]|. ]+=|[ \t]*[=:])[ \t]*[rbf]?"""
    r"""(?P<mark>["'])(?P<value>(?:\\.|(?!(?P=mark))[^\\\n])+)(?P=mark)"""
)
# As in `os.getenv("NAME", "value")`.
_AS_DEFAULT = re.compile(
    rf"""(?:getenv|environ\.\w+)\(["']{_NAME}["'],\s*(?P<mark>["'])(?P<value>.+?)(?P=mark)"""
)
_UNQUOTED = re.compile(_NAME + r"""(?:=|(?<=--password) |(?<=--token) )(?P<value>[^\s"'&;]+)""")
_SETTING = re.compile(
    _NAME + r"""(?:[ \t]*[=:]|(?<=\bpassword) )[ \t]*(?P<value>[^\s"'\[{]\S*)(?<!,)"""
)
# As `print`, a query, and a Series in text or in HTML show a name and its value.
_PRINTED = re.compile(
    _NAME + r"(?:[=:][ \t]*| {2,}|</t[hd]>\s*<td>)(?P<value>\w[\w+/.~%-]{6,}[\w=]=?)(?![\w(])"
)
_BARE_KEY = re.compile(r"""(?m)(?:^[ \t-]*|[{,] *)key ?[:=] *["']?(?P<value>[\w-]+)""")
_VARIABLE = re.compile(r"""(?m)^(?:export )?(?P<name>[A-Z]\w*) ?= ?["']?(?P<value>[^\s"']+)""")
_PROGRAM = re.compile(r"<script|\bfunction ?\(")
_TEXT_IN_CODE = re.compile(r"""(?m)^[ \t]*(?:[%!]|export ).*|"[^"\n]*"|'[^'\n]*'""")
_NUMBER_OR_FLAG = re.compile(r"(?i)[-+]?\d{1,11}(\.\d*)?|true|false|yes|no|on|off|none|null")
# What stands where a secret would: a field of a template, a variable, a special token or a file.
_STAND_IN = re.compile(
    r"(?i)<.*>|\[.*\]|.*\{.*\}.*|\$[A-Z_]+|%\(?\w*\)?s|[*x.…]+|your[_ -].*"
    r"|(~|\.{0,2})/.*\.\w{2,6}|.*\.(json|txt|ya?ml|toml|pem)"
)


class Found(NamedTuple):
    """A secret in a text, and a name for it."""

    start: int
    end: int
    name: str


@functools.cache
def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]", "_", name).lower()


def is_credential(name: str) -> bool:
    """Return whether the name is like `api_key` or `HF_TOKEN`, and not `max_tokens` or
    `sort_key`.
    """
    words = _snake_case(name)
    return bool(_CREDENTIAL.search(words)) and not _OF_A_TOKENISER.search(words)


def could_be_secret(value: str) -> bool:
    return bool(value.strip()) and not _STAND_IN.fullmatch(value)


def is_secret_setting(name: str, value: str, among_secrets: bool = False) -> bool:
    """Judge a variable or a line of a file, where numbers and flags are text too.

    There any long `key` is a secret if it has digits, or lies `among_secrets` as in kaggle.json.
    """
    long_key = r"\S{12,}" if among_secrets else r"(?=.*\d)\S{20,}"
    is_long_key = _snake_case(name).rpartition("_")[2] == "key" and re.fullmatch(long_key, value)
    is_text = could_be_secret(value) and not _NUMBER_OR_FLAG.fullmatch(value)
    return is_text and bool(is_credential(name) or is_long_key)


def is_credentials_file(path: PurePath | str) -> bool:
    file = PurePath(path)
    is_named_so = is_credential(file.stem.lstrip(".")) and file.stem.lower() != "passwords"
    return bool(_FILE.fullmatch(file.name)) or (is_named_so and file.suffix in _SUFFIXES_OF_SECRETS)


def by_form(text: str) -> Iterator[Found]:
    """Find the well-known tokens and the passwords of URLs, which any text may hold."""
    for name, form in _FORMS:
        for found in form.finditer(text):
            if not text[found.start() - 1 : found.start()].isalnum():
                yield Found(*found.span(), name)
    for name, pattern in (("BEARER_TOKEN", _BEARER), ("URL_PASSWORD", _URL_PASSWORD)):
        for found in pattern.finditer(text):
            if could_be_secret(found["value"].replace("\\", "")):
                yield Found(*found.span("value"), name)
    for found in _URL_USER.finditer(text):
        if _RANDOM.search(found["value"]):
            yield Found(*found.span("value"), "URL_TOKEN")


def _in_logins(text: str) -> Iterator[Found]:
    for name, pattern in _LOGINS:
        for found in pattern.finditer(text):
            if could_be_secret(found["value"]):
                yield Found(*found.span("value"), name)


def is_assigned_secret(name: str, value: str) -> bool:
    """Return whether the value is a secret.

    Code gives such names to other things too: a word, a message, or a variable's name.
    """
    if not (is_credential(name) and could_be_secret(value)) or re.search(r"\s", value):
        return False
    if is_credential(value) and (value.isupper() or value == name):
        return False
    is_word = len(value) < 8 or (value.isalpha() and value[1:].islower() and len(value) < 24)
    is_flag = _NUMBER_OR_FLAG.fullmatch(value) and not value.isdigit()
    return not (is_flag or (is_word and name.lower().endswith("token")))


def _assigned(pattern: re.Pattern[str], text: str, start: int, end: int) -> Iterator[Found]:
    for found in pattern.finditer(text, start, end):
        if is_assigned_secret(found["name"], found["value"]):
            yield Found(*found.span("value"), found["name"])


def _mentions_any(text: str) -> bool:
    lower = text.lower()
    return any(x in lower for x in ("key", "token", "secret", "pass", "pwd", "credent", "authori"))


def in_value(text: str) -> Iterator[Found]:
    """Find those within a setting's text, such as a connection string or a URL's query."""
    yield from by_form(text)
    yield from _in_logins(text)
    for pattern in (_QUOTED, _UNQUOTED) if _mentions_any(text) else ():
        yield from _assigned(pattern, text, 0, len(text))


def is_program(output: str) -> bool:
    """Return whether it holds JavaScript, as a chart does, in which a change would
    break the code.
    """
    return bool(_PROGRAM.search(output))


def _is_no_word(value: str) -> bool:
    """Return whether it mixes letters and digits, and not as a name such as `top1_prob` does."""
    is_mixed = re.search(r"\d", value) and re.search(r"[A-Za-z].*[A-Za-z]", value)
    return bool(is_mixed) and not (len(value) < 16 and re.fullmatch(r"[a-z]+\d*(_\w+)+", value))


def in_output(text: str) -> Iterator[Found]:
    """Find those that a cell showed under their names, wherever it got them from."""
    yield from by_form(text)
    if is_program(text) or not _mentions_any(text):
        return
    yield from _in_logins(text)
    # An unquoted value may be the next column's heading, and a `token` a piece of some text.
    for pattern in (_QUOTED, _PRINTED):
        for found in _assigned(pattern, text, 0, len(text)):
            is_doubtful = pattern is _PRINTED or found.name.lower() == "token"
            if not is_doubtful or _is_no_word(text[found.start : found.end]):
                yield found


def in_code(source: str) -> Iterator[Found]:
    """Find those that are written out in Python, in a notebook's cell or in prose."""
    yield from by_form(source)
    yield from _in_logins(source)
    if _mentions_any(source):
        for pattern in (_QUOTED, _AS_DEFAULT):
            yield from _assigned(pattern, source, 0, len(source))
        for text in _TEXT_IN_CODE.finditer(source):
            yield from _assigned(_UNQUOTED, source, *text.span())


def in_settings(text: str) -> Iterator[Found]:
    """Find those in a file of settings, such as YAML, JSON or TOML."""
    yield from in_value(text)
    if _mentions_any(text):
        yield from _assigned(_SETTING, text, 0, len(text))
        keys = (x for x in _BARE_KEY.finditer(text) if _RANDOM.search(x["value"]))
        yield from (Found(*each.span("value"), "KEY") for each in keys)


def _in_variables(text: str) -> Iterator[Found]:
    """Yield the secrets of a file of variables.

    Whatever its name, a variable is private where it looks random.
    """
    for line in _VARIABLE.finditer(text):
        value, start = line["value"], line.start("value")
        spans = [found[:2] for found in by_form(value)]
        if not spans and "://" in value:
            spans = [found.span() for found in _RANDOM.finditer(value)]
        elif not spans and _RANDOM.search(value) and value[0] not in "/~.":
            spans = [(0, len(value))]
        yield from (Found(start + first, start + last, line["name"]) for first, last in spans)


def in_credentials_file(text: str, name: str) -> Iterator[Found]:
    named = list(_in_variables(text))
    yield from named
    yield from (found for found in by_form(text) if all(found[:2] != x[:2] for x in named))
    for found in (*_QUOTED.finditer(text), *_SETTING.finditer(text)):
        if is_secret_setting(found["name"], found["value"], among_secrets=True):
            yield Found(*found.span("value"), found["name"])
    if alone := re.fullmatch(r"\s*(?:(?:[^\s:]+:){4})?([^\s=]+=*)\s*", text):  # Or as in .pgpass.
        yield Found(*alone.span(1), name)
