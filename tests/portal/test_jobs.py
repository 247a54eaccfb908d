import html
import re
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from playwright.sync_api import expect

from tests.harness import gate, until

NAME = "<img src=x> & 100%"


def fetch(person, path, form=None):
    """The status and the text."""
    request = Request(person.env["CORRAL_URL"] + path, form, {"Authorization": f"Bearer {person.token}"})
    try:
        with build_opener(ProxyHandler({})).open(request, timeout=60) as answer:
            return answer.status, answer.read().decode()
    except HTTPError as error:
        with error:
            return error.code, error.read().decode()


def listed(text):
    return re.findall(r'<tr id="job-([^"]+)"', text)


def onward(text, way):
    return html.unescape(re.search(f'rel="{way}" href="([^"#]+)', text)[1])


def test_a_newcomer_runs_a_first_job_and_follows_one_that_fails_and_one_that_waits(site, visit):
    page, client = (visitor := visit(site)).page, visitor.shell.client
    expect(page.locator(".gauge", has_text="V100")).to_contain_text("8 of 8")
    assert visitor.barriers() == []
    page.get_by_role("button", name="Run this job").click()
    page.wait_for_url("**/logs")
    first = page.url.split("/")[-2]
    assert client.wait(first, 60).state == "succeeded"
    assert f"Hello from job {first}" in visitor.shell.out("logs", first)

    script = f"{gate('go')}; echo \"KeyError: 'lable'\"; exit 1"
    failing = client.submit(["sh", "-c", script], name=NAME, gpus=4, debug=True, debug_hold="1h", folder=site.folder)
    visitor.go(f"/jobs/{failing.ref}")
    site.write("go")
    expect(page.locator("#diagnosis pre")).to_have_text("KeyError: 'lable'")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{NAME} debugging")
    page.get_by_label("Keep it from now for").fill("3 moons")
    page.get_by_role("button", name="Set").click()
    expect(page.locator("#hold [role=alert]")).to_contain_text("3 moons")
    page.get_by_role("button", name="As long as allowed").click()
    expect(page.locator("#hold h2")).to_contain_text("7d left")
    assert visitor.barriers() == []

    waiting = client.submit(["sleep", "600"], gpus=4, replicas=2)
    visitor.go(f"/jobs/{waiting.ref}")
    expect(page.locator("#why")).to_contain_text(re.compile("Expected start: in 7d.*would start now", re.DOTALL))
    page.get_by_role("button", name="Suspend").click()
    expect(page.get_by_role("button", name="Resume")).to_be_visible()

    visitor.go("/jobs")
    page.get_by_role("link", name="Mine").click()
    page.get_by_label("State").select_option("unfinished")
    expect(page).to_have_url(f"{visitor.url}/jobs?state=unfinished&user={visitor.shell.name}")
    expect(page.locator("tr.kept")).to_contain_text("7d left")
    page.get_by_label("Tick all").check()
    assert visitor.barriers() == []
    page.get_by_role("button", name="Stop").click()
    page.get_by_role("dialog", name="Stop 2 jobs?").get_by_role("button", name="Stop").click()
    expect(page.get_by_role("heading", name="No job matches")).to_be_visible()

    visitor.go(f"/jobs/{first}/file")
    page.get_by_role("button", name="Rerun").click()
    expect(page).to_have_url(f"{visitor.url}/jobs/{waiting.id + 1}")


def test_the_list_is_paged_in_both_directions_and_keeps_its_choices(site):
    person = site.person()
    many = person.client.submit_many(text="---\n".join(["run: 'true'\nstart_held: true\n"] * 52))
    refs = [job.ref for job in many.jobs]
    _, first = fetch(person, f"/jobs?user={person.name}&state=waiting&sort=ended&order=asc")
    _, second = fetch(person, onward(first, "next"))
    _, third = fetch(person, onward(second, "next"))
    assert [listed(first), listed(second), listed(third)] == [refs[:25], refs[25:50], refs[50:]]
    assert ('rel="prev"' in first, 'rel="next"' in third) == (False, False)
    assert [listed(fetch(person, onward(one, "prev"))[1]) for one in (second, third)] == [refs[:25], refs[25:50]]
    for query, fault in {"state=lost": "is no state", "after=x": "no place", "q=%00": "cannot be looked for"}.items():
        status, text = fetch(person, f"/jobs?{query}")
        assert (status, fault in text) == (400, True)
    stop = "&".join(f"job={ref}" for ref in refs).encode()
    assert "Told 52 jobs to stop." in fetch(person, "/commands/stop", stop)[1]


def test_an_array_is_one_row_and_its_page_lists_its_elements(site):
    person = site.person()
    array = person.client.submit(["sh", "-c", "[ $CORRAL_ARRAY_INDEX != 2 ]"], array="1-3")
    person.client.wait(array, 60)
    _, text = fetch(person, f"/jobs?user={person.name}")
    assert (listed(text), "3 of 3 ended, 1 failed" in text) == ([array.ref], True)
    assert listed(fetch(person, f"/jobs/{array.ref}")[1]) == [f"{array.ref}[{index}]" for index in (3, 2, 1)]
    assert listed(fetch(person, f"/jobs/{array.ref}?state=failed")[1]) == [f"{array.ref}[2]"]


def test_each_attempt_leads_to_its_log_and_only_the_owner_sees_that_and_the_file(site):
    owner, other = site.person(), site.person()
    job = owner.client.submit(text="secrets: {key: xyzzy}\nretries: 1\nrun: exit 3 # <b>\n")
    owner.client.wait(job, 60)
    _, own = fetch(owner, f"/jobs/{job.ref}")
    assert all(f"/jobs/{job.ref}/logs?attempt={number}&amp;task=main.0" in own for number in (1, 2))
    _, theirs = fetch(other, f"/jobs/{job.ref}")
    assert 'id="attempt-2"' in theirs
    assert [word for word in ("/logs", "/file", "/terminal", "Rerun") if word in theirs] == []
    _, file = fetch(owner, f"/jobs/{job.ref}/file")
    assert ("{key: __hidden_1__}" in file, "# &lt;b&gt;" in file, "xyzzy" in file) == (True, True, False)


def test_a_tenant_sees_its_quota_gets_a_first_job_with_an_image_and_learns_why_a_pod_does_not_start(cluster_site):
    site = cluster_site("tenant", nodes="paper", quota={"requests.nvidia.com/gpu": "6"})
    site.out("server", "start")
    person = site.person(account=False)
    until(lambda: re.search(r"quota</span>.*>6</strong>", fetch(person, "/")[1]))
    assert fetch(person, "/first-job", b"")[0] == 200
    assert person.client.job(1).roles[0].image == "busybox"
    site.nodes.warn(site.pods()[0], "FailedMount", "the disk is away")
    until(lambda: "It is starting" in (text := fetch(person, "/jobs/1")[1]) and "the disk is away" in text)
