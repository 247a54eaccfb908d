"""Who may call the portal's frame, its sign-in and the profile."""

from tests.openpai import PASSWORD
from tests.routes.native import a_session
from tests.routes.rules import ANYBODY, USER, Rule, body

RULES = {
    "GET /static/{edition}/{name:path}": Rule(ANYBODY, lambda lab: {"edition": "any", "name": "portal.js"}),
    "GET /pulse": Rule(USER),
    "GET /sign-in": Rule(ANYBODY, optional={"next": ""}),
    "POST /sign-in": Rule(ANYBODY, body(user="owner", password=PASSWORD), optional={"next": ""}),
    "POST /sign-out": Rule(USER, a_session),
}
