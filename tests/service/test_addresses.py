import pytest

from corral.config.settings import NotificationSettings
from corral.model.errors import Forbidden
from corral.service.addresses import Addresses
from corral.service.callers import Caller

SLACK = [
    "slack://TEAM/BOT/token",
    "https://hooks.slack.com/services/TEAM/BOT/token",
]
USER = Caller("ada", admin=False)


@pytest.mark.parametrize("url", SLACK)
def test_without_a_list_only_admins_may_name_urls(url):
    Addresses(NotificationSettings(allow=("slack://",))).check([url], USER)
    addresses = Addresses(NotificationSettings())
    addresses.check([url], Caller("root", admin=True))
    with pytest.raises(Forbidden, match="An admin can list it") as refusal:
        addresses.check([url], USER)
    assert "token" not in str(refusal.value)


@pytest.mark.parametrize(
    "url",
    [
        "jsons://hooks.lab.test.other.test/x",
        "jsons://hooks.lab.test@other.test/x",
        "jsons://other.test/hooks.lab.test",
        "json://hooks.lab.test/x",
        "mailtos://a:b@mail.lab.test?smtp=other.test",
        "mailtos://a:b@mail.lab.test?SMTP=other.test",
        f"{SLACK[0]}?template=/etc/hostname",
    ],
)
def test_a_url_that_only_looks_allowed_is_refused(url):
    addresses = Addresses(NotificationSettings(allow=("jsons://hooks.lab.test", "mailtos://*.lab.test", "slack://")))
    with pytest.raises(Forbidden):
        addresses.check([url], USER)
