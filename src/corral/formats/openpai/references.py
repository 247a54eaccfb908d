"""Fills in `<% $parameters.x %>` and its kin as plain text. A secret only changes to Corral's way of naming it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from corral.documents import MAX_BYTES, Null, Path, Report
from corral.model.errors import quoted

MAX_FILLED = 2 * MAX_BYTES

_REFERENCE = re.compile(r"<%((?:(?!<%|%>).){0,500})%>", re.DOTALL)  # not possessive: Python 3.11.2 gets that wrong
_INDEX = re.compile(r"\[\s*(\d+)\s*\]", re.ASCII)
_ROOTS = ("$parameters", "$secrets", "$data", "$script", "$output")
_LEAST_COST = 16  # an empty command costs time too


@dataclass(slots=True)
class Allowance:
    """How much more text one file may expand to. A short file can name a long value many times, for many roles."""

    left: int = MAX_FILLED

    def spend(self, report: Report, path: Path, size: int) -> bool:
        if 0 <= self.left < size:
            report.error(path, f"With all that is filled in, the commands come to more than {MAX_FILLED >> 20} MiB.")
        self.left -= size
        return self.left >= 0


def read_secrets(report: Report, secrets: Mapping[str, object], allowance: Allowance) -> dict[str, str]:
    """The secrets under dotted names, such as `registry.password` and `keys.0`."""
    flat: dict[str, str] = {}
    for path, value in _leaves(secrets, ()):
        where = ("secrets", *path)
        if not allowance.spend(report, where, sum(len(str(step)) for step in path)):
            break
        name = _secret_name(".".join(map(str, path)))
        if "\0" in value:
            report.error(where, "This secret has a NUL character, which no program can be given.")
        elif isinstance(value, Null):
            continue  # it has no value, or the value is part of the name, as in {TOKEN=abc}
        elif name in flat:
            report.error(where, "This secret has the same dotted name as an earlier one. Rename one of them.")
        else:
            flat[name] = value
    return flat


def _secret_name(name: str) -> str:
    return re.sub(r"[\s{}:=]", "_", name) or "_"


def _leaves(value: object, path: Path) -> Iterator[tuple[Path, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*path, step))


@dataclass(frozen=True, slots=True)
class Scope:
    """What references can name in one role."""

    report: Report
    allowance: Allowance
    secrets: Mapping[str, str]
    roots: Mapping[str, Path | None]  # where `$parameters`, `$data`... are in the file. None: an error says why not

    def fill(self, text: str, path: Path) -> str:
        if not self.allowance.spend(self.report, path, max(len(text), _LEAST_COST)):
            return ""
        return _REFERENCE.sub(lambda match: self._replacement(match, path), text)

    def _replacement(self, match: re.Match[str], path: Path, inside_value: bool = False) -> str:
        name = match[1].strip()
        root, *steps = _INDEX.sub(r".\1", name).split(".")
        if self.allowance.left < 0:
            return ""
        if root == "$secrets":
            secret = _secret_name(".".join(steps))
            if secret in self.secrets:
                return "${{ secrets." + secret + " }}"
            if self.report.failed(("secrets",)):
                return ""
            hint = self.report.hint(secret, self.secrets)
            return self._unresolved(match, path, f"names no secret.{hint}")
        if inside_value:
            if root in _ROOTS:
                self.report.error(path, f"{quoted(match[0])} is inside a value, where only $secrets works.", match[0])
            return match[0]
        if root not in self.roots:
            if root in _ROOTS:
                return self._unresolved(match, path, f"names nothing: no {root[1:]} is chosen here.")
            return self._unresolved(match, path, f"names nothing.{self.report.hint(root, _ROOTS)}")
        source = self.roots[root]
        return "" if source is None else self._look_up(match, path, source, steps)

    def _look_up(self, match: re.Match[str], path: Path, source: Path, steps: list[str]) -> str:
        value = self.report.document.get(source)
        for position, step in enumerate(steps):
            if isinstance(value, dict) and (rest := ".".join(steps[position:])) in value:
                value, source = value[rest], (*source, rest)
                break
            if isinstance(value, dict) and step in value:
                value, source = value[step], (*source, step)
            elif isinstance(value, list) and step.isascii() and step.isdigit() and int(step) < len(value):
                value, source = value[int(step)], (*source, int(step))
            else:
                hint = self.report.hint(step, value) if isinstance(value, dict) else ""
                return self._unresolved(match, path, f"names nothing.{hint}")
        items = value if isinstance(value, list) else [value]  # OpenPAI joins a list with commas
        if value is None or isinstance(value, Null):
            return self._unresolved(match, path, 'has no value. For empty text, write "".')
        if not self.allowance.spend(self.report, path, len(items)):
            return ""
        if not all(isinstance(item, str) for item in items):
            return self._unresolved(match, path, "names a mapping or nested lists. Name one value in it.")
        text = ",".join(map(str, items))
        if not self.allowance.spend(self.report, path, len(text)):
            return ""
        if "\0" in text:
            self.report.error(source, "This value has a NUL character, which no program can be given.")
        return _REFERENCE.sub(lambda inner: self._replacement(inner, source, inside_value=True), text)

    def _unresolved(self, match: re.Match[str], path: Path, complaint: str) -> str:
        before = match.string[max(0, match.start() - 200) : match.start()].rpartition("\n")[2]
        message = f"{quoted(match[0])} {complaint}"
        # In a comment it changes nothing, and without a $ it may belong to some other template language.
        name = match[1].strip()
        meant = name.startswith("$") or "$" + name.partition(".")[0] in _ROOTS
        if before.lstrip().startswith("#") or not meant:
            self.report.warn(path, f"{message} It stays as it is.", match[0])
        else:
            self.report.error(path, message, match[0])
        return match[0]
