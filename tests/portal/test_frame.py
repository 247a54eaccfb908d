"""What all pages share, the ways in, and the profile, in a browser."""

import json
import re
import subprocess

from playwright.sync_api import expect

from tests.harness import CLUSTER, free_port, need
from tests.laptops import certify
from tests.portal.visitors import PASSWORD
from tests.sign_on import Provider

MORPH = """async ([before, after]) => {
  const { morph } = await import(document.querySelector("script[nonce]").src.replace("portal.js", "morph.js"));
  const part = (text) => new DOMParser().parseFromString(text, "text/html").body.firstChild;
  if (before) document.querySelector("main").append(part(before));
  else morph(document.getElementById("rows"), part(after));
}"""


def rows(*names, state):
    row = '<li id="{0}"><input type="checkbox" aria-label="tick {0}"><input aria-label="note {0}"> {1}</li>'
    return f'<ul id="rows">{" ".join(row.format(name, state) for name in names)}</ul>'


def test_a_page_outlasts_changes_and_a_restart_but_not_its_session(make_site, visit):
    site = make_site()
    page = (visitor := visit(site)).go("/nowhere")
    expect(page.get_by_role("heading", name="There is nothing here")).to_be_visible()
    assert visitor.barriers() == []

    page.evaluate(MORPH, [rows("a", "b", "c", state="old"), None])
    page.get_by_label("tick b").check()
    page.get_by_label("note a").press_sequentially("half")
    page.evaluate(MORPH, [None, rows("d", "b", "a", state="new")])
    page.keyboard.type(" typed")
    expect(page.locator("#rows li")).to_have_text(["new"] * 3)
    expect(page.get_by_label("tick b")).to_be_checked()
    assert page.locator("#rows li:last-child input").last.input_value() == "half typed"

    visitor.go("/profile")
    site.out("server", "stop")
    expect(offline := page.get_by_text("The server does not answer")).to_be_visible()
    assert site.client.server().url == visitor.url
    site.client.create_token("made-meanwhile", user=visitor.shell.name)
    expect(page.get_by_text("made-meanwhile")).to_be_visible()
    expect(offline).to_be_hidden()

    other, tab = site.person(), visitor.context.new_page()
    tab.goto(other.client.browser_link("/profile"))
    tab.get_by_role("button", name="Switch user").click()
    expect(page.get_by_role("heading", name=other.name)).to_be_visible()
    tab.close()

    # A job's page on the same host can set a cookie. With the token of another session, that opens no page.
    form = {"user": visitor.shell.name, "password": PASSWORD}
    assert visitor.context.request.post(f"{visitor.url}/sign-in", form=form).ok
    expect(page.get_by_role("heading", name="Sign in to Corral")).to_be_visible()


def test_single_sign_on_and_the_profile_work_under_a_path_and_tls(make_site, visit, tmp_path):
    need("ssh-keygen")
    listen = f"127.0.0.1:{free_port()}"
    provider = Provider(tmp_path, url := f"https://{listen}/corral")
    oidc = {"issuer": f"http://127.0.0.1:{provider.port}/", "client_id": "corral", "client_secret": "s3cret+/:%"}
    certify(tmp_path)
    settings = {"listen": listen, "url": url, "oidc": oidc | {"admin_group": "lab"}}
    settings["tls"] = {"certificate": f"{tmp_path}/server.pem", "key": f"{tmp_path}/server.key"}
    site = make_site(CLUSTER + "".join(f"{key}: {json.dumps(value)}\n" for key, value in settings.items()))
    page = (visitor := visit(site, sign_in=False, ignore_https_errors=True)).go("/profile?kept=1")
    assert visitor.barriers() == []
    provider.start()
    try:
        page.get_by_role("link", name="single sign-on").click()
        page.locator("[name=login]").fill(provider.knows("ada"))
        page.locator("[name=password]").fill("any")
        page.get_by_role("button").click()
        page.get_by_role("button", name="Continue").click()
        expect(page).to_have_url(f"{url}/profile?kept=1")
    finally:
        provider.stop()
    (cookie,) = (one for one in visitor.context.cookies() if one["name"].startswith("corral_"))
    assert (cookie["path"], cookie["secure"]) == ("/corral/", True)

    def send(opener, verb, **fields):
        page.get_by_role("button", name=opener).click()
        for name, value in fields.items():
            page.locator(f"dialog[open] [name={name}]").fill(value)
        page.get_by_role("dialog").get_by_role("button", name=verb, exact=True).click()

    send("Create a token", "Create", name="nightly")
    expect(shown := page.get_by_role("textbox", name="Token")).to_have_value(re.compile("corral_"))
    secret = shown.input_value()
    page.get_by_role("button", name="Done").click()
    expect(page.locator("#tokens")).to_contain_text("nightly")
    assert secret not in page.content()

    subprocess.run(["ssh-keygen", "-qN", "", "-t", "ed25519", "-C", "<b>laptop</b>", "-f", tmp_path / "id"], check=True)
    send("Add a key", "Add", text=(tmp_path / "id.pub").read_text())
    expect(page.locator("#keys")).to_contain_text("<b>laptop</b>")
    send("Set password", "Save", password=PASSWORD, again=PASSWORD)
    expect(page.get_by_role("button", name="Change password")).to_be_visible()
    assert visitor.barriers() == []

    send("Revoke", "Revoke")
    expect(page.get_by_text("You have no tokens")).to_be_visible()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in to Corral")).to_be_visible()
    assert site.client.tokens("ada") == []
