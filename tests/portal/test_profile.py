"""The profile's forms, over plain HTTP."""

import html
import re

import pytest
import requests

from corral import Client
from corral.client import Unauthorized
from tests.harness import free_port, until
from tests.laptops import PASSWORD


class Profile:
    def __init__(self, site, person):
        self.url = site.client.server().url
        self.token = Client(self.url).sign_in(person.name, PASSWORD).token
        self._headers = {"Authorization": f"Bearer {self.token}"}

    def text(self):
        return requests.get(f"{self.url}/profile", headers=self._headers).text

    def send(self, form, **fields):
        answer = requests.post(f"{self.url}/profile/{form}", fields, headers=self._headers).json()
        return answer.get("message") or answer["notice"]


def test_a_new_password_takes_the_old_one_and_ends_the_other_sessions(site):
    ada = site.person(password=PASSWORD)
    here, there, new = Profile(site, ada), Profile(site, ada), "a newer password"
    assert "differ" in here.send("password", old=PASSWORD, password=new, again=new + " ")
    assert "present password is wrong" in here.send("password", old=new, password=new, again=new)
    assert "is set" in here.send("password", old=PASSWORD, password=new, again=new)
    assert Client(here.url).sign_in(ada.name, new).user == Client(here.url, here.token).me().name
    with pytest.raises(Unauthorized):
        Client(there.url, there.token).me()


def test_addresses_are_added_tried_and_removed_and_their_tokens_stay_hidden(site):
    ada = site.person(password=PASSWORD, admin=True)
    profile, closed = Profile(site, ada), f"127.0.0.1:{free_port()}"
    assert "neither an e-mail address" in profile.send("addresses", address="<b>")
    for secret in ("first-secret", "second-secret"):
        assert "secret" not in profile.send("addresses", address=f"json://{closed}/{secret}")
    profile.send("occasions", on=["failure", "hold"])
    assert ada.client.notifications().on == ["failure", "hold"]
    assert profile.send("addresses/try").count(f"did not reach json://{closed}/...") == 2

    ada.client.submit(["false"], folder=site.folder)
    page = until(lambda: "Not sent yet" in (text := profile.text()) and text)
    assert "-secret" not in page
    first, second = map(html.unescape, re.findall(r'name="address" value="(.*?)"', page))
    assert [profile.send("addresses/remove", address=one)[:14] for one in (second, second, first)] == [
        "The address is",
        "Your addresses",
        "The address is",
    ]
    assert (ada.client.notifications().to, ada.client.notifications().unsent) == ([], [])
