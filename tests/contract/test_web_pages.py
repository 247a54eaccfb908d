"""A page that a task serves, as a browser gets it."""

import json

import pytest

from tests.harness import until
from tests.portal.port_calls import ask, enter, fetch


@pytest.mark.same_for_a_tenant
def test_a_port_opens_in_a_browser(place):
    script = "echo served > page.txt; trap exit TERM; busybox httpd -f -p $CORRAL_PORT & echo $CORRAL_PORT; wait"
    job = place.begin(script)
    origin, cookie = enter(json.loads(ask(place.person(admin=True), job, place.log(job)[0]).data)["go"])
    until(lambda: fetch(origin + "/page.txt", Cookie=cookie).data == b"served\n")
    assert fetch(origin + "/missing", Cookie=cookie).status == 404
