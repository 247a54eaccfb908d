import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.harness import need
from tests.portal.visitors import Visitor

QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")
NAMES = "MAP *.localhost 127.0.0.1, MAP portal.lab.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: Playwright keeps an event loop running, beside which `asyncio.run` fails."""
    need("chromium")
    with sync_playwright() as playwright:
        flags = [f"--disable-{part}" for part in QUIET] + [f"--host-resolver-rules={NAMES}"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture
def visit(browser):
    """Makes a `Visitor` of a site. A script that fails, or a page that breaks the content policy, fails the test."""
    visitors = []

    def make(site, **options):
        visitors.append(Visitor(browser, site, **options))
        return visitors[-1]

    yield make
    for one in visitors:
        one.context.close()
    assert [fault for one in visitors for fault in one.faults] == []
