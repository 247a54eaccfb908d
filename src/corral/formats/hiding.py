"""A job file or a command with its secrets hidden. Each gives way to a mark, which an edited copy can keep.

Everything else stays as it was written, and a valid file keeps its structure.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

from corral.documents import Document, Null, Path, Unreadable, parse, parse_json, starts_as_json
from corral.documents.tree import Items, Place, Table
from corral.model.belongings import EMAIL
from corral.model.spec import JobSpec

MARK = re.compile(r"__hidden_\d{1,9}__")
SHORTEST_REPEAT = 6  # a shorter secret is hidden only where it is declared: elsewhere it is likely another word
MAX_REPEATED = 200  # so many values are looked for in the whole text, the declared ones first

_ENDING = r"(?:token|secret|password|passwd|passphrase|(?:api|access|secret|private)[_-]?key)"
_SECRET_NAME = re.compile(rf"(?i){_ENDING}$")
_FLAG = rf"--[\w-]{{0,40}}{_ENDING}"
_SECRET_FLAG = re.compile(rf"(?i){_FLAG}")
_VALUE = r"""(?:\\?"([^"\\\n]*+)|'([^'\n]*+)|([^\s"'\\,;&|)}\]]++))"""
_IN_TEXT = (
    re.compile(rf"(?i){_ENDING}={_VALUE}"),
    re.compile(rf"(?i)(?<![\w-]){_FLAG}(?:[ \t]|\\\r?\n)++(?!-){_VALUE}"),
    re.compile(r"(?i)\bAuthorization: ?(?:Bearer|Basic|Token) ([\w.~+/=-]++)"),
    re.compile(r"""://[^\s/:@"']*+:([^\s/"']{1,500})@"""),
    re.compile(r"""(?i)https?://([^\s/:@"']++)(?::(?:x-oauth-basic)?)?@"""),  # a token in the place of the user
)
_REFERENCE = re.compile(r"\$\{\{[^{}]*\}\}|<%[^<>]*%>")
_NO_SECRET = re.compile(r"(?is)[$`].*|<%.*|true|false|\d{0,5}")
_PARAMETER = re.compile(r"<% *\$parameters\.([\w-]+)")
_PROPERTIES = re.compile(r"(?:[&!]\S*+\s++)*+")  # YAML's anchors and tags

Span = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Hidden:
    text: str
    originals: Mapping[str, str] = field(repr=False)  # by their marks

    def restored(self, edited: str) -> str:
        return MARK.sub(lambda found: self.originals.get(found[0], found[0]), edited)


def hide_secrets(text: str, known: tuple[str, ...] = ()) -> Hidden:
    """Declared secrets, registry and git logins, addresses to notify, and values whose names say that they are such."""
    scalars = [one for document in _documents(text) for one in _scalars(document, document.root, document.place, ())]
    declared = [(value, place) for value, place, secret in scalars if secret]
    found = _in_text(text)
    values = [*known, *(value for value, _ in declared), *(text[a:b] for a, b in found)]
    repeated = [one for one in dict.fromkeys(map(str.strip, values)) if len(one) >= SHORTEST_REPEAT][:MAX_REPEATED]
    found += [_inside(text, place) for _, place in declared]
    for secret in repeated:
        found += [match.span() for match in re.finditer(re.escape(secret), text)]
        escaped = (at for value, at, _ in scalars if secret in value and text.find(secret, at.start, at.end) < 0)
        found += [_inside(text, place) for place in escaped]
    return _marked(text, found)


def hide_in_name(name: str) -> str:
    """A job may be named after its whole command, as by `bsub`."""
    return _marked(name, _in_text(name)).text


def declared_secrets(job: JobSpec) -> tuple[str, ...]:
    logins = (role.registry_login for role in job.roles if role.registry_login)
    passwords = (one.password for one in logins if one.password and not _REFERENCE.fullmatch(one.password))
    return (*job.secrets.values(), *passwords, *(one for one in job.notify if not EMAIL.fullmatch(one)))


def _in_text(text: str) -> list[Span]:
    return [
        match.span(match.lastindex or 0)
        for pattern in _IN_TEXT
        for match in pattern.finditer(text)
        if not _NO_SECRET.fullmatch(match[match.lastindex or 0])
    ]


def _documents(text: str) -> list[Document]:
    """None for a script."""
    with suppress(Unreadable):
        if starts_as_json(text):
            return parse_json(text, several=True)[0]
    with suppress(Unreadable):
        return [one for one in parse(text, [])[0] if isinstance(one.root, Table)]
    return []


def _scalars(document: Document, value: object, place: Place, path: Path) -> Iterator[tuple[str, Place, bool]]:
    """Each with whether it is a secret."""
    if isinstance(value, Table):
        for key, item in value.items():
            yield from _scalars(document, item, value.places[key], (*path, key))
            if path[:1] == ("secrets",) and isinstance(item, Null) and "=" in key:  # {NAME=value}, by mistake
                start = document.text.find(key, place.start, place.end)
                yield key, Place(place.line, start + key.index("=") + 1, start + len(key)), start >= 0
    elif isinstance(value, Items):
        for index, (item, where) in enumerate(zip(value, value.places, strict=True)):
            yield from _scalars(document, item, where, (*path, index))
    elif isinstance(value, str) and value and not isinstance(value, Null):
        yield value, place, _is_secret(document, path, value)
        is_password = path[-2:] == ("auth", "password")
        for name in _PARAMETER.findall(value) if is_password else ():
            if isinstance(table := document.get(("parameters",)), Table) and isinstance(table.get(name), str):
                yield str(table[name]), table.places[name], True


def _is_secret(document: Document, path: Path, value: str) -> bool:
    if path[0] == "secrets":
        return True
    if path[0] == "notify":
        return "://" in value
    if _REFERENCE.fullmatch(value):
        return False
    if path[-2:] in (("registry_login", "password"), ("auth", "password")):
        return True
    if path[-2:-1] in (("data",), ("stringData",)) and document.get((*path[:-2], "kind")) == "Secret":
        return True
    if isinstance(index := path[-1], int):  # a command as a list of words
        flag = document.get((*path[:-1], index - 1)) if index and not value.startswith("-") else None
        return isinstance(flag, str) and bool(_SECRET_FLAG.fullmatch(flag)) and not _NO_SECRET.fullmatch(value)
    name = document.get((*path[:-1], "name")) if path[-1] == "value" else path[-1]
    return isinstance(name, str) and bool(_SECRET_NAME.search(name)) and not _NO_SECRET.fullmatch(value)


def _inside(text: str, place: Place) -> Span:
    """A value without its anchor, its quotes and the line breaks that end it."""
    properties = _PROPERTIES.match(text, place.start, place.end)
    start = properties.end() if properties else place.start
    end = start + len(text[start : place.end].rstrip())
    return (start + 1, end - 1) if text[start : start + 1] in ("'", '"') and end - start > 1 else (start, end)


def _marked(text: str, spans: Iterable[Span]) -> Hidden:
    joined: list[Span] = []
    for start, end in sorted(span for span in spans if span[0] < span[1]):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    taken = set(MARK.findall(text))
    free = (mark for number in count(1) if (mark := f"__hidden_{number}__") not in taken)
    marks, parts, position = dict[str, str](), list[str](), 0
    for start, end in joined:
        if (original := text[start:end]) not in marks:
            marks[original] = next(free)
        parts += (text[position:start], marks[original])
        position = end
    return Hidden("".join((*parts, text[position:])), {mark: original for original, mark in marks.items()})
