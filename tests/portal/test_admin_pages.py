"""The cluster, queues, people and usage."""

import csv
import html
import json
import re
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

from playwright.sync_api import expect

MARKUP = "<img src=x>{a|b}"


def ask(person, path, form=None):
    headers = {"Authorization": f"Bearer {person.token}"}
    request = Request(person.env["CORRAL_URL"] + path, None if form is None else urlencode(form).encode(), headers)
    try:
        response = build_opener(ProxyHandler({})).open(request)
    except HTTPError as refusal:
        response = refusal
    with response:
        return response.status, response.read().decode("utf-8-sig")


def opened(person, path):
    """The form of that page, as a browser would send it untouched."""
    shown = html.unescape(re.search(r"name=\"shown\" value='([^']*)'", ask(person, path)[1])[1])
    return {"shown": shown, **json.loads(shown)}


def test_an_admin_raises_a_queues_maximum_and_sees_a_waiting_job_start(site, visit):
    visitor = visit(site, admin=True)
    page, client = visitor.go("/queues/-/new"), visitor.shell.client
    queue = f"of-{visitor.shell.name}"
    most = page.get_by_role("group", name="Maximum").get_by_label("GPUs")
    page.get_by_label("Name", exact=True).fill(queue)
    most.fill("two")
    page.get_by_role("button", name="Create").click()
    expect(page.get_by_role("alert")).to_contain_text('In the maximum: gpus "two" is not a whole number')
    assert visitor.barriers() == []
    most.fill("2")
    page.get_by_role("button", name="Create").click()
    card = page.get_by_role("region", name=f"Queue {queue}")
    expect(card).to_contain_text("at most 2")
    try:
        jobs = [client.submit(["sleep", "600"], queue=queue, gpus=2, name=MARKUP, time="1h") for _ in range(2)]
        expect(card).to_contain_text("1 running, 1 waiting")
        assert visitor.barriers() == []
        card.get_by_role("link", name="Edit").click()
        most.fill("4")
        page.get_by_role("button", name="Save").click()
        expect(card).to_contain_text("2 running, 0 waiting")

        visitor.go("/cluster")
        expect(page.get_by_role("link", name=f"Job {jobs[1].id} ({MARKUP})")).to_have_attribute(
            "href", f"/jobs/{jobs[1].id}"
        )
        page.get_by_role("button", name="Drain b").click()
        page.get_by_label("Reason").fill(MARKUP)
        page.get_by_role("button", name="Drain", exact=True).click()
        expect(page.locator("#node-b")).to_contain_text(MARKUP)
        assert visitor.barriers() == []
        page.get_by_role("button", name="Resume").click()
        expect(page.get_by_role("button", name="Drain b")).to_be_visible()

        page.get_by_role("link", name="Coming hours").click()
        expect(page.locator("canvas")).to_be_visible()
        expect(page.get_by_role("row").filter(has_text=MARKUP)).to_have_count(2)
        assert visitor.barriers() == []
    finally:
        site.stop_jobs()
        site.client.resume_node("b")
        site.client.delete_queue(queue)


def test_an_admin_adds_a_user_and_exports_gpu_hours_in_their_own_zone(site, visit):
    visitor = visit(site, admin=True, timezone_id="Pacific/Auckland")
    name = visitor.shell.name
    job = visitor.shell.client.submit(text="{run: 'true', gpus: 1, project: '=1+1,\"x\"'}")
    page = visitor.go("/people")
    page.get_by_role("button", name="Add a user").click()
    page.get_by_label("Name", exact=True).fill(f"{name}-new")
    page.get_by_role("button", name="Add", exact=True).click()
    expect(page.get_by_text(f"The user {name}-new is added.")).to_be_visible()
    assert visitor.barriers() == []

    site.reaches(job, "succeeded")
    visitor.go(f"/usage?user={name}")
    expect(page.get_by_text("Days in Pacific/Auckland")).to_be_visible()
    assert visitor.barriers() == []
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    _, row = csv.reader(Path(download.value.path()).read_text("utf-8-sig").splitlines())
    assert (row[:3], row[4]) == ([name, "normal", '\'=1+1,"x"'], "1")


def test_an_edit_of_a_queue_changes_only_what_was_edited(site):
    admin = site.person(admin=True)
    form = opened(admin, "/queues/short")
    try:
        site.client.change_queue("short", max={"cpus": 4}, max_time="2h")  # another admin, meanwhile
        assert ask(admin, "/queues/short", form | {"max.gpus": "3", "members": ""})[0] == 200
        short = next(queue for queue in site.client.queues() if queue.name == "short")
        assert (short.max.gpus, short.max.cpus, short.max_time_s, short.members) == (3, 4, 7200, [])
        assert set(short.adjusted) == {"max", "max_time", "members"}
        assert "Nothing was changed" in ask(admin, "/queues/short", opened(admin, "/queues/short"))[1]
    finally:
        assert ask(admin, "/queues/short/reset", {})[0] == 200
    assert opened(admin, "/queues/short") == form


def test_an_edit_of_a_user_changes_only_what_was_edited_and_is_in_the_audit_log(site):
    admin, user = site.person(admin=True, groups=["drafted"]), site.person(groups=["dropped"])
    form = opened(admin, path := f"/people/users/{user.name}")
    site.client.change_user(user.name, email="new@lab.org")
    assert ask(admin, path, form | {"group:drafted": "on", "group:dropped": "", "disabled": "on"})[0] == 200
    found = next(one for one in site.client.users() if one.name == user.name)
    assert (found.groups, found.email, found.disabled, found.admin) == (["drafted"], "new@lab.org", True, False)
    for number in range(50):
        admin.client.change_user(user.name, email=f"{number}@lab.org")
    newest = ask(admin, f"/people/audit?user={admin.name}")[1]
    older = ask(admin, html.unescape(re.search(r'href="([^"]*)">Older', newest)[1]))[1]
    assert (newest.count("@lab.org"), older.count("@lab.org"), "disabled true" in older) == (50, 0, True)


def test_an_ordinary_user_sees_their_own_hours_and_no_controls(site):
    ada, bo = site.person(), site.person()
    for one in (ada, bo):
        site.reaches(one.client.submit(["true"], gpus=2, array="1-2"), "succeeded")
    (line,) = json.loads(ask(ada, "/api/v1/usage")[1])["lines"]
    assert (line["user"], line["jobs"], 0 < line["gpu_hours"] < 1) == (ada.name, 1, True)
    assert json.loads(ask(ada, "/api/v1/usage?until=2001-01-01T00:00:00Z")[1])["lines"] == []
    assert bo.name not in ask(ada, "/usage")[1] + ask(ada, "/usage.csv")[1]
    assert not re.search("Drain|Edit|New queue", ask(ada, "/cluster")[1] + ask(ada, "/queues")[1])
    status, page = ask(ada, "/usage?from=2026-02-02&to=2026-02-01")
    assert (status, "must end after it begins" in page) == (400, True)
