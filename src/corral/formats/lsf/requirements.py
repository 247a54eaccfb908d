"""The resource requirement strings of `bsub -R`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from corral.documents import parse_whole
from corral.formats.lsf.gpus import gpu_model, parse_gpu_count, parse_gpus
from corral.formats.lsf.layout import Amount, Per, Size
from corral.formats.lsf.values import Warn, parse_host, parse_memory
from corral.model.errors import Refusal, did_you_mean, quoted
from corral.model.habits import LsfSettings
from corral.model.quantities import MAX_CPUS
from corral.model.spec import MAX_TASKS

MAX_LENGTH = 8192
MAX_DEPTH = 20

_SECTION = re.compile(r"\b(\w+)\s*\[([^\[\]]*)\]")
_IGNORED = {
    "affinity": "Corral pins no CPUs, and a slot is one CPU",
    "cu": "Corral has no compute units",
    "order": "Corral chooses among the hosts that fit",
    "same": "the hosts may differ",
}
_GPUS = ("ngpus_physical", "ngpus_excl_p", "ngpus_excl_t", "ngpus_shared", "ngpus")
_PER: dict[str, Per] = {"task": "slot", "host": "host", "job": "job"}
_TERM = re.compile(r"""([A-Za-z_][\w.-]*)(?:\s*(==|!=|>=|<=|=|>|<)\s*("[^"]*"|'[^']*'|[\w.+-]+))?""", re.ASCII)
_GPU_NAME = re.compile(r"(?:[abhklptv]|g[bh]|mi|[gr]txa?)\d{1,4}(?:s|x|ti)?", re.IGNORECASE)
_DEFINED = re.compile(r"\bdefined\s*\(\s*(\w+)\s*\)")


@dataclass(slots=True)
class Selection:
    """What the job's hosts must be. None where the options say nothing."""

    nodes: tuple[str, ...] | None = None
    avoided_nodes: tuple[str, ...] = ()
    node_labels: dict[str, str] = field(default_factory=dict)
    node_memory: int | None = None
    gpu_model: str | None = None
    gpu_memory: int | None = None


class Requirements:
    """Adds each string that it reads to a size and a selection."""

    def __init__(self, size: Size, selection: Selection, settings: LsfSettings, warn: Warn) -> None:
        self._size, self._selection, self._settings, self._warn = size, selection, settings, warn

    def read(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise Refusal(f"is longer than {MAX_LENGTH:,} characters.")
        if "{" in text:
            kind = "a compound or alternative requirement"
            raise Refusal(f"{quoted(text)} is {kind}, which is not supported. Ask for the same on every host.")
        bare = _SECTION.sub(" ", text)
        if "[" in bare or "]" in bare:
            raise Refusal(f"{quoted(text)} has brackets that do not pair. Write it like span[hosts=1] rusage[mem=4GB].")
        readers = {"select": self._select, "rusage": self._rusage, "span": self._span}
        for name, body in _SECTION.findall(text):
            if name in readers:
                readers[name](body)
            elif name in _IGNORED:
                self._warn(f"{name}[...] is ignored: {_IGNORED[name]}.")
            else:
                raise Refusal(f"has the unknown section {quoted(name)}.{did_you_mean(name, [*readers, *_IGNORED])}")
        self._select(bare.strip(" \t,:&"))

    def _span(self, body: str) -> None:
        for part in re.split(r"[:,]", body):
            key, _, value = map(str.strip, part.partition("="))
            if key == "hosts" and value.isdecimal():
                self._size.hosts, self._size.tile = parse_whole(value, 1, MAX_TASKS), None
            elif (key, value.strip("'\"")) in (("hosts", "-1"), ("ptile", "!")):
                self._size.tile = 0
            elif key == "ptile" and value.isdecimal() and not re.search(r"[:,] *(?!gtile)\S", body):
                self._size.tile = parse_whole(value, 1, MAX_CPUS)
                self._size.hosts = None if self._size.hosts == 1 else self._size.hosts
            elif key in ("block", "stripe", "gtile"):
                self._warn(f"span[{key}] is ignored: the slots go on as few hosts as will hold them.")
            else:
                raise Refusal(f"{quoted(f'span[{body}]')} is not supported. Use span[hosts=1] or span[ptile=N].")

    def _rusage(self, body: str) -> None:
        if "||" in body:
            raise Refusal(f"{quoted(f'rusage[{body}]')} has alternatives, which are not supported. Keep one.")
        for part in filter(None, map(str.strip, re.split(r"[:,]", body))):
            key, _, value = map(str.strip, part.partition("="))
            if not (key.isidentifier() and value):
                raise Refusal(f"{quoted(part)} in rusage is not NAME=AMOUNT. Write it like rusage[mem=4GB].")
            if key == "mem":
                amount, _, per = value.partition("/")
                if per and per not in _PER:
                    raise Refusal(f"{quoted(part)} may end in /task, /host or /job.")
                self._size.memory = Amount(self._memory(amount), _PER.get(per, self._settings.memory_per))
            elif key in _GPUS:
                self._size.gpus = parse_gpu_count(value)
            elif key in ("gmodel", "gmem", "mig"):
                request, selection = parse_gpus(part, self._settings.memory_unit, self._warn), self._selection
                selection.gpu_model = request.model or selection.gpu_model
                selection.gpu_memory = request.memory or selection.gpu_memory
            elif key in ("duration", "decay"):
                self._warn(f"rusage[{key}] is ignored: what is reserved stays so until the job ends.")
            else:
                self._warn(f"rusage[{key[:80]}] is ignored: Corral reserves slots, memory and GPUs.")

    def _select(self, body: str) -> None:
        for choices in _clauses(_DEFINED.sub(r"\1", body), 0) if body.strip() else ():
            terms = [_term(choice) for choice in choices]
            kinds = {(name, sign) for name, sign, _ in terms}
            if kinds == {("hname", "==")}:
                self._selection.nodes = tuple(dict.fromkeys(parse_host(value) for _, _, value in terms))
            elif all(name.startswith("gpu_model") and sign == "==" for name, sign in kinds):
                self._selection.gpu_model = ",".join(gpu_model(value) for _, _, value in terms)
            elif all(name == "type" for name, _ in kinds):
                continue
            elif len(terms) > 1 and all(_GPU_NAME.fullmatch(name) and not sign for name, sign in kinds):
                self._selection.gpu_model = ",".join(gpu_model(name) for name, _, _ in terms)
                self._warn(f"{quoted(' || '.join(choices))} is read as a choice of GPU models.")
            elif len(terms) > 1:
                advice = "|| may only join host names or GPU models."
                raise Refusal(f"{quoted(' || '.join(choices))} is not supported: {advice}")
            else:
                self._require(choices[0], *terms[0])

    def _require(self, text: str, name: str, sign: str, value: str) -> None:
        selection, at_least = self._selection, sign in (">", ">=")
        if (name, sign) == ("hname", "!="):
            selection.avoided_nodes += (parse_host(value),)
        elif name in ("mem", "maxmem") and at_least:
            selection.node_memory = max(selection.node_memory or 0, self._memory(value)) or None
        elif name.startswith("gpu_mtotal") and at_least:
            selection.gpu_memory = self._memory(value) or None
        elif name == "any" or (name in _GPUS and at_least) or (name, sign, value) == ("status", "==", "ok"):
            return
        elif not sign or (sign, value) in (("==", "1"), ("!=", "0")):
            selection.node_labels[name] = "true"
        elif re.match(r"[\d.]", value) and name not in ("hname", "model") and (sign, value) != ("==", "0"):
            self._warn(f"{quoted(text)} is ignored: Corral does not choose hosts by {name[:80]}.")
        elif sign == "==" and value != "0":
            selection.node_labels[name] = value
        else:
            raise _negated(text)

    def _memory(self, text: str) -> int:
        return parse_memory(text, self._settings.memory_unit)


def _clauses(text: str, depth: int) -> Iterator[list[str]]:
    """What must all hold, each as the choices of which one must."""
    if depth > MAX_DEPTH:
        raise Refusal(f"nests more than {MAX_DEPTH} brackets.")
    if len(choices := _parts(text, "||")) > 1:
        inner = [list(_clauses(choice, depth + 1)) for choice in choices]
        if any(len(clauses) > 1 for clauses in inner):
            raise Refusal(f"{quoted(text.strip())} has && inside ||, which is not supported.")
        yield [choice for clauses in inner for choice in clauses[0]]
    elif len(parts := _parts(text, "&&")) > 1:
        for part in parts:
            yield from _clauses(part, depth + 1)
    elif (text := text.strip()).startswith("(") and text.endswith(")"):
        yield from _clauses(text[1:-1], depth + 1)
    elif re.fullmatch(r"\w+(?:\s+\w+)+", text):
        yield from ([word] for word in text.split())
    else:
        yield [text]


def _parts(text: str, joint: str) -> list[str]:
    """Split outside brackets. LSF's older spelling of && is a colon."""
    parts, depth, start = [], 0, 0
    for mark in re.finditer(r"[()]|" + (r"\|\|" if joint == "||" else "&&|:"), text):
        depth += (mark[0] == "(") - (mark[0] == ")")
        if not depth and mark[0] != ")":
            parts.append(text[start : mark.start()])
            start = mark.end()
    return [*parts, text[start:]]


def _term(text: str) -> tuple[str, str, str]:
    if text.startswith(("!", "-")):
        raise _negated(text)
    if not (match := _TERM.fullmatch(text)):
        raise Refusal(f"{quoted(text)} is not a test of a host. Write it like select[mem>4GB && hname!=node1].")
    return match[1], "==" if match[2] == "=" else match[2] or "", (match[3] or "").strip("'\"")


def _negated(text: str) -> Refusal:
    return Refusal(f"{quoted(text)} is not supported: only hname can rule hosts out. Say what the host must have.")
