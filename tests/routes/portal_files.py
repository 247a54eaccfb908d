"""Who may call the submit page and the storage pages."""

from urllib.parse import parse_qsl, urlsplit

from tests.routes.native import a_file
from tests.routes.rules import ADMIN, FORM, OWNER, USER, Rule, body

DRAFT = {"text": "run: 'true'\nstart_held: true", "file_name": "job.yaml"}
OPTIONS = dict.fromkeys(("from", "key", "utc_offset", "name", "queue", "image", "gpus", "env", "volumes", "git"), "")


def a_ticket(lab):
    path = lab.file()
    status, answer = lab.send(lab.token, "POST", f"/storage/data/download?path={path}", b"", FORM)
    return {"query": dict(parse_qsl(urlsplit(answer["go"]).query)) if status == 200 else {"path": path}}


RULES = {
    "GET /submit": Rule(USER, optional={"as": ""}),
    "GET /submit copy": Rule(OWNER, lambda lab: {"query": {"from": lab.running}}),
    "POST /submit": Rule(USER, body(**DRAFT), optional=OPTIONS),
    "POST /submit/check": Rule(USER, body(**DRAFT)),
    "POST /submit/check copy": Rule(OWNER, lambda lab: {"body": DRAFT | {"from": lab.running}}),
    "POST /submit/preview": Rule(USER, body(text="true")),
    "POST /submit/open": Rule(USER, lambda lab: {"body": b"run: a"}),
    "GET /storage": Rule(USER),
    "POST /storage": Rule(ADMIN, lambda lab: {"body": {"name": lab.new()}}, optional={"readers": "", "path": ""}),
    "POST /storage/{volume}/members": Rule(ADMIN, body(writers="group:team")),
    "POST /storage/{volume}/delete": Rule(
        ADMIN, lambda lab: {"volume": lab.new(lambda name: lab.as_admin("PUT", f"/volumes/{name}", {}))}
    ),
    "GET /storage/{volume}": Rule(OWNER, optional={"path": "", "after": "", "listed": ""}),
    "POST /storage/{volume}/folder": Rule(OWNER, lambda lab: {"body": {"name": lab.new()}}),
    "POST /storage/{volume}/rename": Rule(OWNER, lambda lab: a_file(lab) | {"body": {"name": lab.new()}}),
    "POST /storage/{volume}/remove": Rule(OWNER, a_file),
    "POST /storage/{volume}/download": Rule(OWNER, a_file),
    "GET /storage/{volume}/download": Rule(OWNER, a_ticket),
}
