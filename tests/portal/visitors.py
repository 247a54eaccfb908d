"""A new user of a site, in a browser."""

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

PASSWORD = "a long enough password"
expect.set_options(timeout=30_000)


class Visitor:
    def __init__(self, browser, site, admin=False, groups=(), sign_in=True, **context):
        """`shell` is the same user at the command line."""
        self.shell, self.url = site.person(admin=admin, groups=groups, password=PASSWORD), site.client.server().url
        self.context, self.faults = browser.new_context(**{"viewport": {"width": 1280, "height": 800}} | context), []
        self.page = self.context.new_page()
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("console", lambda said: "Content Security Policy" in said.text and self.faults.append(said.text))
        self.page.on("request", self._note_other_hosts)
        if sign_in:
            self.go("/sign-in")
            self.page.get_by_label("User").fill(self.shell.name)
            self.page.get_by_label("Password").fill(PASSWORD)
            self.page.get_by_role("button", name="Sign in", exact=True).click()
            expect(self.page.get_by_role("button", name="Sign out")).to_be_visible()

    def _note_other_hosts(self, request):
        from_portal = self.page.url.startswith(f"{self.url}/") and not request.is_navigation_request()
        if from_portal and request.url.startswith("http") and not request.url.startswith(f"{self.url}/"):
            self.faults.append(f"A page asked for {request.url}")

    def go(self, path):
        self.page.goto(self.url + path)
        return self.page

    def barriers(self):
        """What axe finds serious on the page as it stands."""
        found = (one for one in Axe().run(self.page).response["violations"] if one["impact"] in ("serious", "critical"))
        return [(one["id"], node["html"][:200]) for one in found for node in one["nodes"]]
