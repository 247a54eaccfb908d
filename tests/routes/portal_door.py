"""Who may call the portal's frame, its sign-in and the profile."""

from tests.openpai import PASSWORD
from tests.routes.native import a_session
from tests.routes.rules import ANYBODY, USER, Rule, body

REFUSED = [400]  # past the gate: the server has no mail server, so nobody has an address


def a_code(lab):
    return {"body": {"code": lab.owner.browser_link().partition("#code=")[2]}}


def a_token(lab):
    return {"body": {"id": lab.new(lab.person.client.create_token) if lab.person else "none"}}


def a_key(lab):
    return {"body": {"key": lab.person.client.add_ssh_keys(lab.key())[0].fingerprint if lab.person else "none"}}


RULES = {
    "GET /static/{edition}/{name:path}": Rule(ANYBODY, lambda lab: {"edition": "any", "name": "portal.js"}),
    "GET /pulse": Rule(USER),
    "GET /sign-in": Rule(ANYBODY, optional={"next": ""}),
    "POST /sign-in": Rule(ANYBODY, body(user="owner", password=PASSWORD), optional={"next": ""}),
    "POST /sign-in/code": Rule(ANYBODY, a_code),
    "POST /sign-out": Rule(USER, a_session),
    "GET /profile": Rule(USER),
    "POST /profile/email": Rule(USER, body(email="")),
    "POST /profile/password": Rule(USER, body(old=PASSWORD, password=PASSWORD, again=PASSWORD)),
    "POST /profile/tokens": Rule(USER, lambda lab: {"body": {"name": lab.new()}}, optional={"lasts": ""}),
    "POST /profile/tokens/revoke": Rule(USER, a_token),
    "POST /profile/keys": Rule(USER, lambda lab: {"body": {"text": lab.key()}}),
    "POST /profile/keys/remove": Rule(USER, a_key),
    "POST /profile/addresses": Rule(USER, body(address="ada@lab.org"), REFUSED),
    "POST /profile/addresses/remove": Rule(USER, body(address="0 ada@lab.org"), [409]),
    "POST /profile/addresses/try": Rule(USER, status=REFUSED),
    "POST /profile/occasions": Rule(USER, body(on=["end"]), REFUSED),
}
