"""What holds for OpenPAI's routes beside the walk of `test_rights.py`."""

import re
from dataclasses import replace

from tests.openpai import Pai, protocol, unique
from tests.routes.openpai import rows
from tests.routes.rules import ANYBODY


def test_an_application_token_changes_no_user_group_or_token(site):
    owner, admin = site.person(groups=["team"]), Pai.of(site.person(admin=True))
    program = replace(admin, token=admin.ok("POST", "/v2/tokens/application")["token"])
    assert [one.get("/v2/tokens/check")["application"] for one in (admin, program)] == [False, True]
    for (method, path), (allowed, _, body) in rows(admin.name, unique("n"), owner.name).items():
        if method != "GET" and allowed != ANYBODY and not re.search("/jobs|logout", path):
            values = {"user": owner.name, "group": "team", "token": admin.token}
            assert program.call(method, path.format(**values), json=body).status_code == 403, (method, path)
    assert program.submit(protocol("allowed")).ok


def test_the_editors_add_cluster_finds_the_server_without_a_token(site):
    stranger = Pai(site.client.server().url, root="/rest-server")
    assert stranger.follow("/healthz").ok
    assert stranger.get("/v2/info")["authnMethod"] == "basic"
    assert stranger.refused("GET", "/v2/jobs/protocolversion/config")[1] != "NoApiError"  # which would mean v1


def test_bad_filters_and_unknown_routes_are_never_the_servers_fault(site):
    pai = Pai.of(site.person(admin=True))
    pai.started()
    filters = "username vc state keyword tagsContain tagsNotContain jobPriority offset limit order withTotalCount"
    for name in filters.split():
        for bad in ("%00", "%ed%a0%80", "9" * 30, ",", "a," * 3999):
            assert pai.call("GET", f"/v2/jobs?{name}={bad}").status_code < 500, (name, bad)
    assert pai.refused("GET", "/v2/kubernetes/nodes")[:2] == (404, "NoApiError")
