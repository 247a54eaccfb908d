"""Kinds, names and label selectors, as kubectl's users write them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from corral.model.errors import Refusal, did_you_mean, quoted
from corral.model.objects import CLAIM, CONFIG, SECRET

POD, JOB, DEPLOYMENT, NODE, NAMESPACE = "Pod", "Job", "Deployment", "Node", "Namespace"
WORKLOADS = (POD, DEPLOYMENT, JOB)  # what `all` means
STORED = (CLAIM, SECRET, CONFIG)
_GROUPS = {JOB: "batch", DEPLOYMENT: "apps"}
_SHORT = {"po": POD, "deploy": DEPLOYMENT, "pvc": CLAIM, "cm": CONFIG, "no": NODE, "ns": NAMESPACE}
_SPELLINGS = _SHORT | {kind.lower() + end: kind for kind in (*WORKLOADS, *STORED, NODE, NAMESPACE) for end in ("", "s")}
_WORD = r"[A-Za-z0-9][\w./-]*"
_TERM = re.compile(rf"(!\s*)?({_WORD})(?:\s*(==?|!=)\s*([\w.-]*)|\s+(in|notin)\s*\(([\w.,\s-]*)\))?", re.ASCII)
MAX_TARGETS = 1000
_ELSEWHERE = {
    **dict.fromkeys(("ev", "event", "events"), "For a pod's events, use: corral describe pod NAME"),
    **dict.fromkeys(("quota", "resourcequota", "resourcequotas"), "For limits, see corral node and corral queue."),
    **dict.fromkeys(("svc", "service", "services"), "Reach a pod's port with: corral port-forward POD PORT"),
}


@dataclass(frozen=True, slots=True)
class Target:
    kind: str
    name: str | None = None  # None: all of the kind
    namespace: str | None = None


@dataclass(frozen=True, slots=True)
class Requirement:
    key: str
    values: tuple[str, ...] | None  # None: any
    negated: bool

    def met_by(self, labels: Mapping[str, str]) -> bool:
        return (self.key in labels and (self.values is None or labels[self.key] in self.values)) != self.negated


def api_version(kind: str) -> str:
    return f"{_GROUPS[kind]}/v1" if kind in _GROUPS else "v1"


def resource(kind: str, plural: bool = False) -> str:
    """As in `job.batch/train created`."""
    return kind.lower() + "s" * plural + (f".{_GROUPS[kind]}" if kind in _GROUPS else "")


def kind_named(word: str) -> str | None:
    name, _, group = word.lower().partition(".")
    kind = _SPELLINGS.get(name)
    own = _GROUPS.get(kind or "", "")
    return kind if group in ("", own, f"v1.{own}") else None


def parse_targets(words: Sequence[str]) -> list[Target]:
    """`KIND[,KIND] [NAME...]`, or `KIND/NAME...`."""
    if not words:
        raise Refusal("Name a kind, such as pods or jobs, or give a file with -f.")
    pairs: list[tuple[str, str | None]]
    if any("/" in word for word in words):
        if not all(re.fullmatch("[^/]+/[^/]+", word) for word in words):
            raise Refusal("Write either KIND NAME... or KIND/NAME..., as in: pods a b, or: job/a pod/b")
        pairs = [(word.partition("/")[0], word.partition("/")[2]) for word in words]
    else:
        names: Sequence[str | None] = words[1:] or [None]
        pairs = [(kind, name) for kind in dict.fromkeys(words[0].split(",", 30)) for name in names]
    targets = list(dict.fromkeys(Target(kind, name) for word, name in pairs for kind in _kinds(word)))
    if len(targets) > MAX_TARGETS:
        raise Refusal(f"Name up to {MAX_TARGETS:,} objects at a time.")
    return targets


def _kinds(word: str) -> Sequence[str]:
    if word.lower() == "all":
        return WORKLOADS
    if kind := kind_named(word):
        return (kind,)
    if instead := _ELSEWHERE.get(word.lower()):
        raise Refusal(f"Corral has no kind {quoted(word)}. {instead}")
    known = "pods, jobs, deployments, pvc, secrets, configmaps, nodes, namespaces and all"
    raise Refusal(f"Corral has no kind {quoted(word)}.{did_you_mean(word, _SPELLINGS)} It has {known}.")


def parse_selector(text: str) -> list[Requirement]:
    if len(text) > 2000:
        raise Refusal("A selector has up to 2,000 characters.")
    found = []
    for term in re.split(r",(?![^()]*\))", text) if text.strip() else ():
        match = _TERM.fullmatch(term.strip())
        if not match or (match[1] and (match[3] or match[5])):
            raise Refusal(f"{quoted(term)} is not a selector. Write it like app=web, app!=web, app or 'app in (a,b)'.")
        absent, key, equals, value, among, listed = match.groups()
        values = (value,) if equals else tuple(one.strip() for one in listed.split(",")) if among else None
        found.append(Requirement(key, values, bool(absent) or equals == "!=" or among == "notin"))
    return found
