"""Who may call the routes of OpenPAI's API."""

import re

from tests.openpai import PASSWORD, Pai, protocol, v1_job
from tests.routes.rules import ADMIN, ANYBODY, NOBODY, ONLY_OWNER, OWNER, USER, Rule, Table

ROOT = "/rest-server/api"
V1, V2 = "/v1/user/{user}/jobs/{job}", "/v2/jobs/{job}"
OLD = "/v2/user/{user}/jobs/{job}"
TASK = V2 + "/attempts/{attempt}/taskRoles/{role}/taskIndex/{index}/attempts"
LOG = "/internal/logs/{log}/{stream}"


def lines(me, fresh, owner):
    """In the order of calling: a method and its paths, who is let in, their status, and a body."""
    login, stop, tag = {"username": owner, "password": PASSWORD}, {"value": "STOP"}, {"value": "tag"}
    reads = ("attempts/{attempt}", "job-attempts", "job-attempts/healthz", "job-attempts/{attempt}", "events")

    def field(name):
        return f"/v2/users/{{user}}/{name} /v2/user/{{user}}/{name}"

    return [
        ("GET /v1 /v2 /v1/info /v2/info /v1/authn/info /v2/authn/info", ANYBODY, 200, None),
        (
            "GET /v1/authn/oidc/login /v1/authn/oidc/logout /v2/authn/oidc/login /v2/authn/oidc/logout",
            ANYBODY,
            404,
            None,
        ),
        ("POST /v1/token /v2/tokens /v1/authn/basic/login /v2/authn/basic/login", ANYBODY, 200, login),
        ("GET /v1/token /v2/tokens /v2/tokens/check", USER, 200, None),
        ("POST /v1/token/application /v2/tokens/application", USER, 200, None),
        ("DELETE /v1/token/{token} /v2/tokens/{token} /v1/authn/basic/logout /v2/authn/basic/logout", USER, 200, None),
        ("GET /v2/users /v2/user /v2/users/{user} /v2/user/{user} /v1/user/{user}", USER, 200, None),
        ("POST /v2/users /v2/user", ADMIN, 201, {"username": fresh}),
        ("PUT /v2/users", ADMIN, 201, {"data": {"username": owner, "email": "a@b.org"}}),
        ("PUT /v2/users/me", USER, 201, {"data": {"username": me, "extension": {"a": 1}}}),
        (f"PUT {field('group')}", ADMIN, 201, {"groupname": "team"}),
        (f"DELETE {field('group')}", ADMIN, 201, {"groupname": "team"}),
        (f"PUT {field('email')}", OWNER, 201, {"email": "a@b.org"}),
        (f"PUT {field('extension')}", OWNER, 201, {"extension": {"a": 1}}),
        (f"PUT {field('password')}", OWNER, 201, {"oldPassword": PASSWORD, "newPassword": PASSWORD}),
        (f"PUT {field('admin')}", ADMIN, 201, {"admin": False}),
        (f"PUT {field('virtualcluster')}", ADMIN, 201, {"virtualCluster": []}),
        ("GET /v2/group/{group} /v2/group/{group}/userlist", USER, 200, None),
        (f"PUT {field('grouplist')}", ADMIN, 201, {"grouplist": ["team"]}),
        ("DELETE /v2/users/{user} /v2/user/{user}", ADMIN, 200, None),
        ("GET /v2/groups /v2/group /v2/groups/{group} /v2/groups/{group}/userlist", USER, 200, None),
        ("POST /v2/groups /v2/group", ADMIN, 201, {"groupname": fresh}),
        ("PUT /v2/groups", ADMIN, 201, {"data": {"groupname": "team", "description": "They walk."}}),
        ("DELETE /v2/groups/{group} /v2/group/{group}", ADMIN, 201, None),
        ("GET /v1/virtual-clusters /v2/virtual-clusters /v2/storages /v2/storages/{name}", USER, 200, None),
        ("GET /v1/virtual-clusters/{name} /v2/virtual-clusters/{name}", USER, 200, None),
        ("GET /v2/virtual-clusters/{name}/sku-types", USER, 200, None),
        ("POST /v2/jobs", USER, 202, protocol(fresh)),
        ("POST /v1/jobs", USER, 202, v1_job(fresh)),
        ("POST /v1/user/{user}/jobs /v2/user/{user}/jobs", ONLY_OWNER, 202, v1_job(fresh)),
        ("PUT /v1/jobs/{job}", USER, 202, v1_job(fresh)),
        (f"PUT {V1} {OLD}", ONLY_OWNER, 202, v1_job(fresh)),
        (f"GET /v2/user/{{user}}/jobs {OLD}", USER, 200, None),
        (f"GET {OLD}/config /v1/jobs/{{user}}/jobs/{{job}}/config", OWNER, 200, None),
        (f"GET /v2/jobs /v1/jobs /v1/user/{{user}}/jobs {V2} {V1} /v1/jobs/{{job}} {TASK}", USER, 200, None),
        ("GET " + " ".join(f"{V2}/{read}" for read in reads), USER, 200, None),
        (f"GET {V2}/config {V1}/config /v1/jobs/{{job}}/config {TASK}/{{run}}/logs", OWNER, 200, None),
        (f"GET {V2}/ssh {V1}/ssh {OLD}/ssh /v1/jobs/{{job}}/ssh", OWNER, 404, None),
        (f"GET {LOG}", NOBODY, 403, None),  # without a pass
        (
            f"PUT {V2}/executionType {V1}/executionType {OLD}/executionType /v1/jobs/{{job}}/executionType",
            OWNER,
            202,
            stop,
        ),
        (f"DELETE {V1} {OLD} /v1/jobs/{{job}}", OWNER, 405, None),
        (f"PUT {V2}/tag", OWNER, 200, tag),
        (f"DELETE {V2}/tag", OWNER, 200, tag),
    ]


def rows(me="", fresh="", owner="owner"):
    return {(routes.split()[0], path): rest for routes, *rest in lines(me, fresh, owner) for path in routes.split()[1:]}


def rule(method, path, who, status):
    def ask(lab):
        fresh, me = lab.new(), lab.person.name if lab.person else "nobody"
        asked = {"body": rows(me, fresh)[method, path][2]}
        if method == "PUT" and path.endswith("{job}"):
            asked["job"] = fresh
        if method == "DELETE" and lab.person:  # something to delete
            if re.search("token|logout", path):
                asked["token"] = lab.token = lab.person.client.create_token(fresh).token
            elif path.endswith("{user}"):
                asked["user"] = lab.new(lab.admin.add_user)
            elif path.endswith("{group}"):
                asked["group"] = lab.new(lab.admin.add_group)
        return asked

    return Rule(who, ask, [status], (403 if path == LOG else 401, 403))


def names(lab, path):
    job = "walked" if "{user}" in path else "owner~walked"
    name = "personal" if "storages" in path else "default"
    numbers = dict.fromkeys(("attempt", "index", "run", "token"), "0")
    return dict(numbers, user="owner", job=job, role="main", group="team", name=name, log="1", stream="all")


def outcome(lab, method, path, status, answer):
    assert status < 400 or answer.keys() == {"code", "message"}, (method, path)
    return status


RULES = {
    f"{method} {ROOT}{path}": rule(method, path, who, status) for (method, path), (who, status, _) in rows().items()
}
TABLE = Table(RULES, names, outcome, lambda path: path.replace("/rest-server", Pai.root, 1))
