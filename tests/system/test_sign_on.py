"""Single sign-on, against node's oidc-provider on loopback. It gives all but `sub` only as userinfo."""

import getpass
import html
import json
import re
import subprocess
from urllib.parse import parse_qs, urlsplit

import pytest
import requests

from corral import Client
from corral.client import Refused, Unauthorized
from tests.harness import CLUSTER, Site, free_port
from tests.laptops import PASSWORD, laptop
from tests.sign_on import Provider


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder, listen = tmp_path_factory.mktemp("lab"), f"127.0.0.1:{free_port()}"
    provider = Provider(folder, url := f"http://{listen}/corral")
    (folder / "secret").write_text("s3cret+/:%\r\n", "utf-8-sig")
    oidc = {"issuer": f"http://127.0.0.1:{provider.port}/", "client_id": "corral", "admin_group": "wheel"}
    oidc |= {"client_secret_file": str(folder / "secret"), "allowed_groups": ["lab"]}
    site = Site(folder, CLUSTER + f"listen: {listen}\nurl: {url}\noidc: {json.dumps(oidc)}\n")
    site.url, site.provider = url, provider
    provider.start()
    try:
        site.out("server", "start")
        yield site
    finally:
        provider.stop()
        site.close()


def way_back(browser, link, subject):
    """Fills in the provider's two forms, and returns the URL that it sends the browser back to."""
    answer = browser.get(link, allow_redirects=False)
    while "/login/sso/callback?" not in (place := answer.headers.get("location", "")):
        if place:
            answer = browser.get(requests.compat.urljoin(answer.url, place), allow_redirects=False)
        else:
            prompt = re.search(r'name="prompt" value="(\w+)"', answer.text)
            assert prompt, answer.text
            form = {"prompt": prompt[1], "login": subject, "password": "any"}
            answer = browser.post(answer.url, form, allow_redirects=False)
    return place


def browse(link, subject):
    with requests.Session() as browser:
        return browser.get(way_back(browser, link, subject))


def code_in(page):
    if not page.ok:
        assert page.status_code < 500
        raise Refused(html.unescape(page.text))
    return re.search(r"<code>(.*)</code>", page.text)[1]


def sign_on(lab, subject):
    return Client(lab.url, Client(lab.url).sign_on(lambda link: code_in(browse(link, subject))).token)


def start_link(lab):
    return f"{Client(lab.url).ways_in().sso}?challenge={'0' * 64}"


def test_a_terminal_without_a_browser_signs_in_by_a_link_and_a_code(lab, tmp_path):
    subject = lab.provider.knows("ada", ["lab", "/vision", "Domain Users"], email="ada@lab.org")
    login = (machine := laptop(lab, tmp_path)).spawn("login", lab.url, stdin=subprocess.PIPE)
    link = next(line.strip() for line in login.stderr if "challenge=" in line)
    assert "as ada" in login.communicate(f" {code_in(browse(link, subject)).lower()}\r\n")[1]
    (me,) = machine.json("user", "me")
    assert (me["groups"], me["email"], me["account"], me["admin"]) == (["lab", "vision"], "ada@lab.org", None, False)


def test_groups_and_rights_follow_the_provider_and_the_name_does_not(lab):
    subject = lab.provider.knows("grace", ["wheel", "speech"])
    first = sign_on(lab, subject)
    assert first.me().admin
    lab.provider.knows("renamed", ["lab"], subject)
    me = sign_on(lab, subject).me()
    assert (me.name, me.groups, me.admin) == ("grace", ["lab"], False)
    assert [deed.text.split()[0] for deed in lab.client.audit("grace")] == ["became", "ceased"]
    lab.provider.knows("grace", ["elsewhere"], subject)
    with pytest.raises(Refused, match="none of the groups"):
        sign_on(lab, subject)
    with pytest.raises(Unauthorized):
        first.me()


def test_nobody_takes_a_user_over_by_name(lab):
    local, removed, disabled = (lab.person().name for _ in range(3))
    lab.client.remove_user(removed)
    lab.client.change_user(disabled, disabled=True)
    for name in (local, local.upper(), removed, disabled, getpass.getuser()):
        with pytest.raises(Refused, match="is taken here"):
            sign_on(lab, lab.provider.knows(name))


def test_an_admin_links_a_user_and_can_shut_them_out(lab):
    bob, other = lab.person(password=PASSWORD, groups=["own"]), lab.person()
    subject = lab.provider.knows("somebody else")
    with pytest.raises(Refused, match=f"--sso={subject}"):
        sign_on(lab, subject)
    with pytest.raises(Refused, match="Only an admin"):
        bob.client.link_user(bob.name, subject)
    assert "single sign-on" in lab.out("user", "set", bob.name, f"--sso={subject}")
    with pytest.raises(Refused, match=f"That subject is {bob.name}"):
        lab.client.link_user(other.name, subject)
    me = (client := sign_on(lab, subject)).me()
    assert (me.name, me.groups, me.signs_in_by) == (bob.name, ["lab", "own"], ["password", "sso"])

    lab.out("user", "set", "--sso", "", bob.name)
    with pytest.raises(Unauthorized):
        client.me()
    lab.client.link_user(bob.name, subject)
    lab.client.change_user(bob.name, disabled=True)
    with pytest.raises(Refused, match="has been disabled"):
        sign_on(lab, subject)
    lab.client.remove_user(bob.name)
    with pytest.raises(Refused, match="has been removed"):
        sign_on(lab, subject)


def test_a_session_takes_both_the_link_and_its_code(lab):
    subject, codes = lab.provider.knows("hedy"), []

    def pass_the_link_on(link):
        codes.append(code_in(browse(link, subject)))
        return "AAAA-AAAA-AAAA"

    for visit in (pass_the_link_on, lambda _: codes[0]):
        with pytest.raises(Unauthorized, match="The code is wrong"):
            Client(lab.url).sign_on(visit)
    assert lab.client.tokens("hedy") == []


def test_the_way_back_works_once_and_only_in_the_browser_that_set_out(lab):
    with requests.Session() as browser:
        back = way_back(browser, start_link(lab), lab.provider.knows("ida"))
        assert "not started in this browser" in requests.get(back).text
        assert "another issuer" in browser.get(back.replace("iss=", "iss=x")).text
        cookies = browser.cookies.copy()
        assert browser.get(back).ok
        assert "invalid_grant" in requests.get(back, cookies=cookies).text


def test_an_id_token_for_another_nonce_is_refused(lab):
    with requests.Session() as browser:
        link = browser.get(start_link(lab), allow_redirects=False).headers["location"]
        page = browser.get(way_back(browser, link.replace("nonce=", "nonce=x"), lab.provider.knows("joan")))
    assert (page.status_code, "nonce" in page.text) == (400, True)


def test_pages_keep_text_as_text(lab):
    markup = "<script>alert(1)</script>"
    with requests.Session() as browser:
        link = browser.get(start_link(lab), allow_redirects=False).headers["location"]
        query = {"state": parse_qs(urlsplit(link).query)["state"], "error": markup}
        pages = [browser.get(f"{lab.url}/api/v1/login/sso/callback", params=query)]
    for page in [*pages, browse(start_link(lab), lab.provider.knows(markup))]:
        assert (html.escape(markup) in page.text, "<script" in page.text) == (True, False)


def test_a_provider_that_is_down_is_named_and_its_new_key_is_taken(lab):
    subject = lab.provider.knows("karen")
    sign_on(lab, subject)
    with requests.Session() as browser:
        back = way_back(browser, start_link(lab), subject)
        lab.provider.stop()
        page = browser.get(back)
        lab.provider.start()
    assert "cannot be reached" in page.text
    assert sign_on(lab, subject).me().name == "karen"
