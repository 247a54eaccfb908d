"""What must not be sent or written. They share a window that is not trusted, and a tap on its way to the cluster."""

import json
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.harness import Site, until
from tests.vscode.editor import LAB, Editor
from tests.vscode.tap import Tap

FILES = {
    "unasked.corral.yaml": "run: echo never-sent\n",
    "asked.corral.yaml": "run: echo sent-on-request\n",
    ".vscode/settings.json": json.dumps({"corral.upload.clusters": {"lab": {"enabled": True}}}),
}


@pytest.fixture(scope="module")
def window(browser, tmp_path_factory):
    root = tmp_path_factory.mktemp("bounds")
    with closing(Site(root, LAB)) as site, closing(Editor(browser, root / "laptop", FILES)) as editor:
        ada = site.person("ada")
        with closing(Tap(ada.env["CORRAL_URL"])) as tap:
            editor.corral("login", tap.url, "--name", "lab", "--token-stdin", input=ada.token)
            yield editor.start(trusted=False), ada, site, tap


@pytest.fixture
def tap(window):
    return window[3]


def test_a_job_file_is_sent_only_when_the_user_asks_and_its_folder_never(editor, ada, tap):
    editor.open("unasked.corral.yaml")
    editor.write("run: echo never-sent, nor this")
    editor.lens("Check with Corral")
    editor.open("asked.corral.yaml")
    editor.press_lens("Check with Corral")
    editor.lens("Would start now")
    assert (tap.has_seen(b"sent-on-request"), tap.has_seen(b"never-sent")) == (True, False)
    editor.lens("Submit").click()
    editor.notice("is not trusted")
    assert (ada.client.jobs(), tap.has_seen(b"/uploads"), tap.has_seen(b'"snapshot":"')) == ([], False, False)


def test_a_readers_files_are_read_only_until_they_become_a_writer(editor, ada, window):
    def offered(row):
        editor.row("Storage", row).click(button="right", position={"x": 60, "y": 8})
        expect((items := editor.page.locator(".context-view").get_by_role("menuitem")).first).to_be_visible()
        labels = items.all_inner_texts()
        editor.page.keyboard.press("Escape")
        return labels

    admin = window[2]
    admin.out("volume", "create", "corpus", "--read", "ada")
    admin.client.write_file("corpus:labels.txt", b"cat")
    editor.command("Corral: Refresh")
    editor.row("Storage", "corpus").click()
    editor.row("Storage", "labels.txt").click()
    editor.shows("labels.txt")
    editor.text.click()
    editor.page.keyboard.type("x")
    expect(editor.page.locator(".monaco-editor-overlaymessage")).to_contain_text("read-only")
    expect(editor.text).to_have_text("cat")
    assert offered("corpus") == offered("labels.txt") == ["Download…"]

    admin.out("volume", "set", "corpus", "--write", "ada")
    editor.command("View: Close Editor")
    editor.row("Storage", "labels.txt").click()
    editor.shows("labels.txt")
    editor.write("dog")
    editor.page.keyboard.press("Control+s")
    until(lambda: ada.client.read_file("corpus:labels.txt") == b"dog")


def test_a_large_save_spares_a_change_that_comes_while_it_is_on_its_way(editor, ada, tap):
    def save(letter):
        editor.text.click()
        editor.page.keyboard.press("Control+Home")
        editor.page.keyboard.type(letter)
        editor.page.keyboard.press("Control+s")

    ada.client.write_file("personal:large.txt", rows := (b"row " * 250 + b"\n") * 5000)
    editor.row("Storage", "personal").click()
    editor.row("Storage", "large.txt").click()
    editor.shows("large.txt")
    save("a")
    until(lambda: ada.client.read_file("personal:large.txt") == b"a" + rows)
    expect(editor.page.locator(".tab.active.dirty")).to_have_count(0)
    tap.before(b"PATCH ", lambda: ada.client.write_file("personal:large.txt", b"z" + rows))
    save("b")
    expect(editor.notice("Failed to save")).to_contain_text("has changed")
    assert ada.client.read_file("personal:large.txt")[:2] == b"zr"
    editor.press("Failed to save", "Retry")
    editor.confirm("has changed", "Replace")
    until(lambda: ada.client.read_file("personal:large.txt") == b"ba" + rows)
