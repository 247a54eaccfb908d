"""The storage pages. Their rules are tried over plain HTTP, and their scripts in one walk."""

import html
import os
import re

import requests
from playwright.sync_api import expect

from corral.portal.pages.volume import PAGE

ODD = [b'<img src=x onerror="a()">.html', b"caf\xe9", b"a\nb", b"50% + #1?&x=y", "\u202egnp.exe".encode(), b" "]
DROP = """(files) => {
  const dataTransfer = new DataTransfer();
  for (const [name, text, times] of files) dataTransfer.items.add(new File([text.repeat(times)], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


def send(person, path, fields=None, status=200, **headers):
    method, url = "GET" if fields is None else "POST", person.env["CORRAL_URL"] + html.unescape(path)
    headers |= {"Authorization": f"Bearer {person.token}"}
    answer = requests.request(method, url, data=fields, headers=headers, proxies={"http": ""}, timeout=60)
    assert answer.status_code == status, answer.text
    return answer


def test_an_admin_shares_a_volume_whose_odd_names_stay_text_and_reachable(site):
    boss, ada = site.person(admin=True), site.person()
    (folder := site.folder / "data" / os.fsdecode(b"d\xfc")).mkdir(parents=True)
    for name in (*ODD, *(b"z%03d" % n for n in range(PAGE))):
        (folder / os.fsdecode(name)).write_bytes(name)
    send(boss, "/storage", {"name": boss.name, "path": str(folder.parent), "readers": f"{ada.name}, {boss.name}"})
    top = f"/storage/{boss.name}"
    inner = re.search(r'class="entry" href="(.*?)"', send(ada, top).text)[1]
    page = send(ada, inner).text
    assert not any(text in page for text in ("<img src=x", "\u202e", "Rename", "Upload"))
    links = [send(ada, action, {}).json()["go"] for action in re.findall(r'action="(.*?/download.*?)"', page)[:10]]
    assert {send(ada, link).content for link in links} >= set(ODD[:4] + ODD[5:])
    last = send(ada, re.search(r'rel="next" href="(.*?)"', page)[1]).text
    assert (last.count("<bdi>"), "\\u202egnp.exe" in last, "Next page" in last) == (len(ODD), True, False)

    part = send(ada, links[2], status=206, Range="bytes=1-3")
    assert (part.content, part.headers["Content-Type"]) == (b"img", "application/octet-stream")
    assert part.headers["Content-Disposition"].startswith("attachment;")
    send(boss, links[2], status=403)
    send(ada, links[2].partition("&ticket")[0], status=403)

    assert "only read" in send(ada, f"{top}/folder", {"name": "new"}, 403).text
    send(boss, f"{top}/members", {"writers": ada.name})
    send(ada, f"{top}/folder", {"name": "new"})
    for name, status in (("new", 409), ("a/b", 400), ("..", 400), ("x" * 256, 400)):
        send(ada, f"{top}/folder", {"name": name}, status)
    rename = re.search(r'data-renames="(.*?)" value="d\\xfc"', send(ada, top).text)[1]
    send(ada, rename, {"name": "new"}, 409)
    send(ada, rename, {"name": "plain"})
    assert "There is no" in send(ada, inner, status=404).text
    send(ada, f"{top}/remove?path=plain", {})
    send(boss, f"{top}/delete", {})
    assert os.listdir(folder.parent) == ["new"]


def test_dropped_files_arrive_and_replace_others_only_after_a_question(site, visit):
    page = (visitor := visit(site, admin=True)).go("/storage")
    assert visitor.barriers() == []
    page.get_by_role("link", name="personal").click()
    page.wait_for_load_state("networkidle")
    page.route("**/uploads/*offset=4194304*", lambda route: (route.fetch(), route.abort()), times=1)  # a lost answer
    page.evaluate(DROP, [["<b>é.txt", "old", 1], ["large", "0123456789", 500_000]])
    expect(page.get_by_role("rowheader")).to_have_text(["<b>é.txt", "large"])
    assert visitor.barriers() == []

    def downloaded(name):
        with page.expect_download() as download:
            page.get_by_role("button", name=f"Download {name}").click()
        return download.value.path().read_text()

    assert downloaded("large") == "0123456789" * 500_000
    for text, answer in (("new", "Replace"), ("unwanted", "Cancel")):
        page.evaluate(DROP, [["<b>é.txt", text, 1]])
        page.get_by_role("dialog").get_by_role("button", name=answer).click()
        expect(page.locator("#uploads")).to_be_empty()
    page.get_by_role("button", name="Rename <b>é.txt").click()
    page.get_by_label("New name").fill("notes")
    page.keyboard.press("Enter")
    assert downloaded("notes") == "new"
    page.get_by_role("button", name="Delete large").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_role("rowheader")).to_have_text(["notes"])
