"""Every route and stream, as a stranger, another user, the owner and an admin, and with bad input."""

import itertools
import re
import socket
from collections import Counter
from urllib.parse import urlencode

import openapi_spec_validator
import pytest
from fastapi import APIRouter, FastAPI
from starlette.staticfiles import StaticFiles

from corral.api.gate import Wing
from tests.harness import CLUSTER, free_port, need
from tests.routes import native, openpai, portal
from tests.routes.lab import PRIVATE, Lab
from tests.routes.rules import CALLERS, FORM, JSON
from tests.routes.served import assembled, routes_of

TABLES = (native.TABLE, openpai.TABLE, portal.TABLE)
ROWS = [(table, *row) for table in TABLES for row in table.rows()]
KNOWN = {f"{method} {path}" for _, method, path, _ in ROWS}


@pytest.fixture
def lab(make_site):
    need("ssh-keygen")
    site = make_site(CLUSTER + f"ssh_listen: 127.0.0.1:{free_port()}\nlimits: {{requests_per_second: 100000}}")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield Lab(site, listener.getsockname()[1])


def target(table, path, asked):
    query = urlencode(asked.get("query", {}), doseq=True, errors="surrogatepass")
    return f"{table.address(path).replace(':path}', '}').format(**asked)}?{query}"


def call(lab, table, method, path, asked, token, cookie=None):
    return lab.send(token, method, target(table, path, asked), table.encode(asked.get("body")), table.kind, cookie)


def amiss(caller, rule, status, answer):
    return status not in rule.expects(caller) or (caller in ("other", "stranger") and PRIVATE in str(answer))


def test_every_route_is_open_to_whom_it_should_be_and_answers_as_documented(lab):
    served = Counter(routes_of(assembled()))
    assert served == Counter(KNOWN), "Each route is served once, and needs a row in a table of tests/routes/."
    openapi_spec_validator.validate(lab.document)
    wrong = []
    for caller, (table, method, path, rule) in itertools.product(CALLERS, ROWS):
        asked = table.ready(lab, caller, path, rule)
        status, answer = call(lab, table, method, path, asked, lab.token)
        status = table.outcome(lab, method, path, status, answer)
        if amiss(caller, rule, status, answer):
            wrong.append((method, path, caller, status, str(answer)[:200]))
    assert wrong == []
    assert list(opened_wrongly_by_a_cookie(lab)) == []


def opened_wrongly_by_a_cookie(lab):
    """It reads the portal's pages as its user. For all else it counts for nothing, even an admin's."""
    for caller in ("admin", "owner", "other"):
        cookie = lab.cookie(lab.people[caller])
        for table, method, path, rule in ROWS:
            reads = table is portal.TABLE and method == "GET"
            if reads or (caller == "admin" and "stranger" not in rule.who):
                asked = table.ready(lab, caller if reads else "stranger", path, rule)
                status, answer = call(lab, table, method, path, asked, None, cookie)
                if amiss(caller if reads else "stranger", rule, status, answer):
                    yield method, path, caller, status, str(answer)[:200]


def test_the_walk_finds_a_new_route_wherever_it_is_added(tmp_path):
    def endpoint(): ...

    gate, portal, inner, router = assembled(), FastAPI(openapi_url=None), FastAPI(openapi_url=None), APIRouter()
    lazy, app = (
        next(one.app for one in gate._wings if path.startswith(one.prefix)) for path in ("/rest-server/", "/api/")
    )
    (pai := lazy._build()).put("/rest-server/api/v2/new")(endpoint)
    lazy._build = lambda: pai
    router.post("/new")(endpoint)
    router.websocket("/new")(endpoint)
    app.include_router(router, prefix="/api/v1")
    app.head("/healthz/new")(endpoint)
    inner.get("/new")(endpoint)
    app.mount("/inner", inner)
    app.mount("/static", StaticFiles(directory=tmp_path))
    portal.get("/portal/new")(endpoint)
    portal.frontend("/portal/files", directory=tmp_path)
    gate._wings[:0] = [Wing("/portal/", portal, re.compile("")), Wing("/bare/", endpoint, re.compile(""))]
    assert set(routes_of(gate)) - KNOWN == {
        "PUT /rest-server/api/v2/new",
        "POST /api/v1/new",
        "STREAM /api/v1/new",
        "HEAD /healthz/new",
        "GET /inner/new",
        "ANY /static/",
        "GET /portal/new",
        "ANY /{file}",
        "ANY /bare/",
    }


def test_another_user_sees_that_a_job_failed_and_nothing_that_it_said(lab):
    other, owner = lab.people["other"], lab.people["owner"]
    for job in lab.failed:
        assert PRIVATE in owner.out("show", job, "--json")
        shown = [
            other.out(*words) for words in (["show", job], ["show", job, "--json"], ["why", job], ["ls", "--json"])
        ]
        assert PRIVATE not in "".join(shown)
        assert other.client.job(job).user == "owner"
    named = [
        lab.owner.bsub([f"echo --key={PRIVATE}"], is_command=True).job,
        lab.owner.bsub([], f"export KEY={PRIVATE}\ntrue".encode()).job,
        lab.owner.submit([f"KEY={PRIVATE} python"]),
    ]
    assert all(PRIVATE in job.name for job in named)
    assert [other.client.job(job).name for job in named] == ["echo", "export", "job"]
    assert lab.send(other.token, "GET", f"/rest-server/api/v2/jobs?keyword={PRIVATE}") == (200, [])
    assert PRIVATE not in str(lab.send(other.token, "GET", "/rest-server/api/v2/jobs"))
    lab.owner.bmod(lab.running, ["-J", "open name"])
    assert other.client.job(lab.running).name == "open name"
    assert other.client.job(lab.held).diagnosis.code == "user_error"
    assert "Only an admin" in owner.refused("user", "set", "owner", "--admin")


def spoilt(value, bad):
    """The value with one part replaced, for each of its parts."""
    yield bad
    for key, part in value.items() if isinstance(value, dict) else ():
        yield from (value | {key: one} for one in spoilt(part, bad))
    for part in value[:1] if isinstance(value, list) else ():
        yield from ([one] for one in spoilt(part, bad))


def bad_requests(table, method, path, rule, asked):
    """Names for the path, a body and its type. Schemathesis makes no text that is not Unicode, and programs do."""
    given = asked.get("body")
    for name in re.findall(r"{(\w+)", path):
        for bad in ("%00", "%ff%00", "%ed%a0%80", "-1", "owner~a~" + "9" * 18, "9" * 30):
            yield asked | {name: bad}, given, table.kind
    if method == "GET":
        query = asked.get("query", {})
        for key in query | rule.optional if table is portal.TABLE else ():
            for bad in ("", "\ud800", "\0", "-1", "nan", "9" * 30):
                yield asked | {"query": query | {key: bad}}, given, table.kind
        return
    for bad in ("\ud800", "\0", 10**30, [{}]):
        yield from ((asked, one, table.kind) for one in spoilt(given, bad))
        for key, value in rule.optional.items():
            yield from ((asked, (given or {}) | {key: one}, table.kind) for one in spoilt(value, bad))
    if given:
        yield from itertools.product([asked], (b"", b"\xff\x00", b"a[=1&b", b"{" * 5000), (JSON, FORM))


def test_bad_input_is_never_the_servers_fault(lab):
    failed = []
    for table, method, path, rule in ROWS:
        # Only the owner's old password is looked at, so there both call.
        callers = [one for one in ("admin", "owner") if one in rule.who][: 1 + ("password" in path)] or ["admin"]
        for caller in callers:
            for asked, body, kind in bad_requests(table, method, path, rule, table.ready(lab, caller, path, rule)):
                status, _ = lab.send(lab.token, method, target(table, path, asked), table.encode(body), kind)
                if status in ("internal", *range(500, 600)):
                    failed.append((method, target(table, path, asked), ascii(body)[:200]))
    assert failed == []
    # Nothing stored spoils them, and neither caller was turned away at the gate.
    assert all([lab.admin.audit(), lab.admin.users(), lab.admin.queues(), lab.admin.jobs(), lab.owner.me()])
