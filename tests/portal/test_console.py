"""A job's log and its terminal."""

import json
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from playwright.sync_api import expect

from tests.harness import gate

LINES = 60_000
SHOWS = """text => {
  const box = document.querySelector(".log");
  const line = [...box.querySelectorAll("div > div")].find((one) => one.textContent == text);
  return line?.offsetTop >= box.scrollTop && line.offsetTop < box.scrollTop + box.clientHeight;
}"""


def get(person, path):
    request = Request(person.env["CORRAL_URL"] + path, headers={"Authorization": f"Bearer {person.token}"})
    with urlopen(request, timeout=60) as response:
        return response.read(), response.headers


def test_each_attempt_and_task_has_its_log_and_the_one_that_failed_comes_first(site):
    script = (
        f'echo "<b>$CORRAL_ATTEMPT.$CORRAL_INDEX"; [ $CORRAL_INDEX = 0 ] || {{ {gate("$CORRAL_ATTEMPT.0")}; exit 1; }}'
    )
    script += "; touch $CORRAL_ATTEMPT.0"
    job = (person := site.person()).submit(script, "--replicas", "2", "--retries", "1")
    site.reaches(job, "failed")
    for query, text in {"": "<b>2.1", "attempt=1": "<b>1.1", "attempt=1&task=main.0": "<b>1.0"}.items():
        assert json.loads(get(person, f"/jobs/{job}/logs/excerpt?{query}")[0])["lines"] == [[[text, ""]]]
    data, headers = get(person, f"/jobs/{job}/logs/download?task=main.0")
    assert (data, headers.get_content_disposition()) == (b"<b>2.0\n", "attachment")
    for query, message in {"attempt=3": "has made 2 attempts", "task=main.2": "no task", "run=1": "1 run"}.items():
        with pytest.raises(HTTPError, match="404") as refusal:
            get(person, f"/jobs/{job}/logs?{query}")
        assert message in refusal.value.read().decode()
    assert b"submit it with --debug" in get(person, f"/jobs/{job}/terminal")[0]


def test_the_terminal_tab_offers_an_interactive_command_and_named_ports(site):
    text = "run: cat\nports: {board: 1}"
    job = (person := site.person()).client.submit(text=text, interactive=True, terminal=True, folder=site.folder)
    (port,) = site.reaches(job, "running").tasks[0].ports["board"]
    page = get(person, f"/jobs/{job.ref}/terminal")[0].decode()
    assert 'data-attachable="terminal"' in page
    assert f"/jobs/{job.ref}/port?port={port}&amp;task=main.0" in page


def test_a_long_log_is_followed_scrolled_and_searched_in_a_small_page(site, visit):
    script = f"seq -f 'line %g.' {LINES}; {gate('more')}; printf '1%%\\r\\033[32m<i>done\\n' >&2; sleep 600"
    job = (visitor := visit(site)).shell.submit(script)
    log = (page := visitor.go(f"/jobs/{job}/logs")).locator(".log")
    page.wait_for_function(SHOWS, arg=f"line {LINES}.")
    page.route("**/excerpt?*", lambda route: route.abort(), times=1)
    site.write("more")
    expect(log.locator(".errors .c2")).to_have_text("<i>done")
    expect(log.locator(".errors")).to_be_in_viewport()

    for _ in range(9):  # each brings earlier lines, above those that the reader sees
        first = log.evaluate("box => { box.scrollTop = 0; return box.firstChild.firstChild.textContent }")
        page.wait_for_function("() => document.querySelector('.log').scrollTop > 0")
        assert page.evaluate(SHOWS, first)
    assert log.locator("div").count() < 3100

    page.locator("[type=search]").fill("LINE 3000")
    for key, line in (("Enter", "line 3000."), ("Enter", "line 30000."), ("Shift+Enter", "line 3000.")):
        page.keyboard.press(key)
        page.wait_for_function("text => document.querySelector('mark')?.parentNode.textContent == text", arg=line)
        assert page.evaluate(SHOWS, line)
    log.press("End")
    expect(log.locator(".errors")).to_be_in_viewport()


def test_sign_in_submit_watch_the_log_fail_enter_the_hold_and_stop(site, visit):
    page = (visitor := visit(site)).page
    page.get_by_role("navigation", name="Main").get_by_role("link", name="Submit").click()
    page.get_by_label("Command").fill(f"echo epoch 1; echo kept > state; {gate(site.folder / 'fail')}; ls /missing")
    page.get_by_label("Debug: keep it").check()
    page.get_by_role("button", name="Submit").click()
    tabs, state = page.get_by_role("navigation", name="This job"), page.locator("h1 .state")
    tabs.get_by_role("link", name="Logs").click()
    expect(page.locator(".log")).to_contain_text("epoch 1")
    site.write("fail")
    expect(page.locator(".log .errors").first).to_contain_text("/missing")
    expect(state).to_have_text("debugging")
    assert visitor.barriers() == []

    tabs.get_by_role("link", name="Terminal").click()
    expect(page.get_by_text("Shell in main.0")).to_be_visible()
    page.keyboard.insert_text(r"printf '\033[38;2;250;200;100m%s é\033[m\n' $(cat state)")
    page.keyboard.press("Enter")
    expect(page.locator(".xterm-rows span", has_text="kept")).to_have_css("color", "rgb(250, 200, 100)")
    assert visitor.barriers() == []
    page.keyboard.press("Shift+Escape")
    expect(page.get_by_role("button", name="Close")).to_be_focused()
    page.get_by_role("button", name="Stop").click()
    page.get_by_role("dialog").get_by_role("button", name="Stop").click()
    expect(state).to_have_text("failed")
    expect(page.get_by_text("so there is nothing to get into")).to_be_visible()
