"""Who may call home, the list of jobs and a job's overview."""

from tests.routes.rules import OWNER, USER, Rule

_LIST = dict.fromkeys(("q", "state", "queue", "user", "sort", "order", "after", "before"), "")

RULES = {
    "GET /": Rule(USER),
    "POST /first-job": Rule(USER),
    "GET /jobs": Rule(USER, optional=_LIST),
    "GET /jobs/{ref}": Rule(USER, optional=dict.fromkeys(("tasks", "attempts", "state", "before"), "")),
    **{f"GET /jobs/{{ref}} failed{n}": Rule(USER, lambda lab, n=n: {"ref": lab.failed[n]}) for n in range(4)},
    "GET /jobs/{ref}/file": Rule(OWNER),
    "POST /commands/{verb}": Rule(OWNER, lambda lab: {"verb": "stop", "body": {"job": lab.job()}}),
    "POST /jobs/{ref}/rerun": Rule(OWNER, lambda lab: {"ref": lab.job("run: 'true'", "succeeded")}),
    "POST /jobs/{ref}/hold": Rule(OWNER, lambda lab: {"ref": lab.held, "body": {"length": "max"}}),
}
