"""What a table of routes says: who may call each, with what, and what they get."""

from collections.abc import Callable, Container
from dataclasses import dataclass, field

CALLERS = ("admin", "owner", "other", "stranger")  # the last ones look at all that the first have left
ANYBODY, USER, OWNER, ADMIN, NOBODY = (CALLERS[:count] for count in (4, 3, 2, 1, 0))
ONLY_OWNER = ("owner",)
JSON, FORM = "application/json", "application/x-www-form-urlencoded"


@dataclass(frozen=True)
class Rule:
    who: tuple[str, ...]
    ask: Callable = lambda lab: {}  # readies the server, and returns the `body`, the `query` and names for the path
    status: Container = range(200, 300)
    refused: tuple = (401, 403)  # what a stranger gets, and a user who is not let in
    optional: dict = field(default_factory=dict)  # more keys of the body, for the walk with bad input

    def expects(self, caller):
        return self.status if caller in self.who else [self.refused[caller != "stranger"]]


@dataclass(frozen=True)
class Table:
    rules: dict[str, Rule]  # by "METHOD /whole/{path}", in the order of calling. A third word tells rows apart
    names: Callable  # (lab, path) to the names for a path, unless its rule gives others
    outcome: Callable  # (lab, method, path, status, answer) checks the answer's form, and returns its status
    address: Callable = str  # from a path to where it is called
    encode: Callable = lambda body: body  # what is not bytes afterwards is sent as JSON
    kind: str = JSON

    def rows(self):
        return [(*route.split()[:2], rule) for route, rule in self.rules.items()]

    def ready(self, lab, caller, path, rule):
        lab.person = lab.people[caller]
        lab.token = lab.person and lab.person.token
        return self.names(lab, path) | rule.ask(lab)


def body(**keys):
    return lambda lab: {"body": keys}


def query(**keys):
    return lambda lab: {"query": keys}
