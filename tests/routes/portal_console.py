"""Who may read a job's log, see its terminal, and open its ports."""

from tests.routes.rules import OWNER, Rule, query

CHOICE = {"attempt": 1, "task": "main.0", "run": 0}
PLACES = {"start": 0, "end": 1, "hit": 0, "hit_end": 1}


def a_port(lab):
    return {"query": {"port": lab.port}}


RULES = {
    "GET /jobs/{job}/logs": Rule(OWNER, optional=CHOICE),
    "GET /jobs/{job}/logs/excerpt": Rule(OWNER, optional=CHOICE | PLACES),
    "GET /jobs/{job}/logs/search": Rule(OWNER, query(text="x"), optional={"at": 0, "backwards": True}),
    "GET /jobs/{job}/logs/download": Rule(OWNER, optional=CHOICE),
    "GET /jobs/{job}/terminal": Rule(OWNER, optional={"task": "main.0"}),
    "GET /jobs/{job}/port": Rule(OWNER, a_port, optional={"task": "main.0"}),
    "POST /jobs/{job}/port": Rule(OWNER, a_port),
}
