"""Real VS Code in Chromium, with the packaged extension and a home of its own."""

import json
import os
import re
import subprocess
from contextlib import suppress

import psutil
from playwright.sync_api import expect

from tests.harness import CLUSTER, CORRAL, ROOT, free_port, until
from tests.laptops import listens

PROGRAMS = ROOT / ".code-server/bin"
CODE_SERVER = str(PROGRAMS / "code-server")
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE 127.0.0.2"
# code-server sends a link to 127.0.0.1 through its own proxy, and drops the link's path.
LAB = f"{CLUSTER}listen: 127.0.0.2:0\n"
PASSWORD = "a long enough password"
SETTINGS = {
    "telemetry.telemetryLevel": "off",
    "update.mode": "none",
    "extensions.autoCheckUpdates": False,
    "extensions.ignoreRecommendations": True,
    "chat.disableAIFeatures": True,
    "git.enabled": False,
    "json.schemaDownload.enable": False,
    "workbench.enableExperiments": False,
    "workbench.startupEditor": "none",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.colorTheme": "Default Dark Modern",
    "editor.minimap.enabled": False,
    "editor.scrollBeyondLastLine": False,
    "editor.pasteAs.enabled": False,  # or a paste waits for the extension host, and a key typed meanwhile cancels it
    "files.autoSave": "off",
    "remote.autoForwardPorts": False,
    "security.workspace.trust.startupPrompt": "never",
    "terminal.integrated.gpuAcceleration": "off",  # so that its text is in the page
    "corral.jobs.refreshSeconds": 1,
}
expect.set_options(timeout=60_000)


def server_command(port, trusted=True):
    flags = ["--auth=none", f"--bind-addr=127.0.0.1:{port}", "--disable-telemetry", "--disable-update-check"]
    flags += ["--disable-proxy", "--link-protection-trusted-domains=*", *["--disable-workspace-trust"] * trusted]
    return [CODE_SERVER, *flags]


class Editor:
    def __init__(self, browser, home, files):
        self.home, self.folder, self._browser = home, home / "digits", browser
        self._process = self.page = self._last_menu = None
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        self.data = home / ".local/share/code-server"
        for scope, settings in (("User", SETTINGS), ("Machine", {"corral.program": CORRAL})):
            (self.data / scope).mkdir(parents=True)
            (self.data / scope / "settings.json").write_text(json.dumps(settings))
        self.env = {
            "HOME": str(home),
            "PATH": f"{PROGRAMS}:{os.defpath}",
            "CORRAL_HOME": str(home / "corral"),
            "EXTENSIONS_GALLERY": "{}",
            "LAPTOP_SECRET": "stays-here",
        }

    def start(self, trusted=True, size=(1280, 900)):
        install = [CODE_SERVER, "--install-extension", ROOT / "dist/corral.vsix"]
        subprocess.run(install, env=self.env, check=True, capture_output=True, timeout=120)
        command = server_command(port := free_port(), trusted)
        self._process = psutil.Popen(command, env=self.env, cwd=self.home, stdout=subprocess.DEVNULL)
        self.visit(port, viewport={"width": size[0], "height": size[1]})
        self.show("Corral")
        no_row = self.page.locator(".notification-list-item", has_text="The tree has just changed")
        no_job = self.page.get_by_placeholder("Which job?", exact=True)
        sign = no_row.or_(no_job).locator("visible=true").first
        self.page.add_locator_handler(sign, self._choose_again, no_wait_after=True)
        return self

    def visit(self, port, **context):
        until(lambda: listens(port))
        self.page = self._browser.new_context(**context).new_page()
        self.page.set_default_timeout(90_000)
        self.page.goto(f"http://127.0.0.1:{port}/?folder={self.folder}")

    def _choose_again(self, sign):
        """While a tree is drawn, VS Code gives a menu's command no row. A person would choose again too."""
        if not self._last_menu:
            return
        if sign.get_attribute("placeholder"):
            self.page.keyboard.press("Escape")
        else:
            sign.get_by_role("button", name="Close").click()
        expect(sign).to_have_count(0)
        self.menu(*self._last_menu)

    def close(self):
        if self.page:
            self.page.screenshot(path=self.home.parent / "last.png")
            self.page.context.close()
        for one in [*self._process.children(recursive=True), self._process] if self._process else ():
            with suppress(psutil.NoSuchProcess):
                one.kill()
        subprocess.run([CORRAL, "server", "stop"], env=self.env | {"CORRAL_CLUSTER": "local"}, capture_output=True)

    def corral(self, *words, **options):
        """As in a terminal on the same machine."""
        return subprocess.run([CORRAL, *words], env=self.env, check=True, text=True, capture_output=True, **options)

    def show(self, container):
        tab = self.page.locator(".activitybar").get_by_role("tab", name=container)
        if tab.get_attribute("aria-selected") != "true":
            tab.click()

    def command(self, title):
        self._last_menu = None
        self.page.keyboard.press("F1")
        self.page.locator(".quick-input-box input").fill(f">{title}")
        self.pick(title)

    def asks(self, words):
        """Waits for a question, whose words may be in its title, its prompt or its placeholder."""
        box = self.page.locator(".quick-input-widget")
        expect(box.get_by_text(words).or_(box.get_by_placeholder(words)).first).to_be_visible()

    def answer(self, question, text):
        self.asks(question)
        self.page.locator(".quick-input-box input").fill(text)
        self.page.keyboard.press("Enter")

    def pick(self, label, question=None):
        if question:
            self.asks(question)
        labels = self.page.locator(".quick-input-list .label-name")
        labels.filter(has_text=re.compile(f"^{re.escape(label)}$")).first.click()

    def choose_path(self, question, path, button=None):
        self.asks(question)
        box = self.page.locator(".quick-input-box input")
        expect(box).to_have_value(re.compile("^/"))
        expect(self.page.locator(".quick-input-list .label-name").first).to_be_visible()
        box.fill(f"{path.parent}/")
        expect(self.page.locator(".quick-input-list .label-name").get_by_text(path.name, exact=True)).to_be_visible()
        self.page.locator(".quick-input-list .label-name").get_by_text(path.name, exact=True).click()
        if path.is_dir():
            expect(box).to_have_value(f"{path}/")
            self.page.locator(".quick-input-widget").get_by_role("button", name=button, exact=True).click()

    def row(self, view, text):
        pane = self.page.locator(".pane", has=self.page.locator(f".pane-header[aria-label^='{view}']"))
        return pane.locator(".monaco-list-row", has_text=text).first

    def menu(self, target, label):
        self._last_menu = target, label
        lines = target.locator(".view-line")
        (lines.first if lines.count() else target).click(button="right", position={"x": 60, "y": 8})
        item = self.page.get_by_role("menuitem", name=label).first
        item.hover()
        self.page.keyboard.press("Enter")  # a menu takes no click in its first moments

    def notice(self, text):
        found = self.page.locator(".notification-list-item", has_text=text).first
        expect(found).to_be_visible()
        return found

    def press(self, text, button):
        self.notice(text).get_by_role("button", name=button).click()

    def confirm(self, question, button):
        self.page.locator(".monaco-dialog-box", has_text=question).get_by_role("button", name=button).click()

    def clear_notices(self):
        self.command("Notifications: Clear All Notifications")

    def open(self, name):
        self.page.keyboard.press("Control+p")
        self.page.locator(".quick-input-box input").fill(name)
        self.pick(os.path.basename(name))
        self.shows(name)

    def shows(self, name):
        """A file's tab is there before its text, and until then keys and commands go to the file before it."""
        expect(self.page.locator(f".editor-instance .monaco-editor[data-uri$='{name}']")).to_be_visible()

    @property
    def text(self):
        return self.page.locator(".editor-instance .view-lines").first

    def write(self, text):
        """In place of all that the open file holds."""
        self.text.click()
        self.page.keyboard.press("Control+a")
        paste = """text => {
            const clipboardData = new DataTransfer();
            clipboardData.setData("text/plain", text);
            document.activeElement.dispatchEvent(new ClipboardEvent("paste", {clipboardData, bubbles: true}));
        }"""
        self.page.evaluate(paste, text)
        expect(self.text).to_contain_text(text.strip().splitlines()[-1])

    def lens(self, text):
        self.page.mouse.move(0, 0)  # after a pick it rests on a tab, whose tooltip would cover the lens
        found = self.page.locator(".codelens-decoration").get_by_text(text).first
        expect(found).to_be_visible()
        return found

    def press_lens(self, text):
        """One that goes when it is pressed. A file's lenses are drawn anew just after it opens, which drops a click."""
        self.lens(text).click()
        lens = self.page.locator(".codelens-decoration").get_by_text(text)
        try:
            expect(lens).to_have_count(0, timeout=10_000)
        except AssertionError:
            lens.click()

    def suggestion(self, label):
        self.page.keyboard.press("Control+Space")
        found = self.page.locator(".suggest-widget .label-name").get_by_text(label, exact=True)
        expect(found).to_be_visible()
        return found

    @property
    def terminal(self):
        return self.page.locator(".terminal-wrapper.active .xterm-rows")

    def add_cluster(self, url, user, password):
        self.page.locator(".pane-header[aria-label^='Clusters']").hover()
        self.page.locator(".pane-header").get_by_role("button", name="Add Cluster").click()
        self.answer("host or URL", url)
        self.pick("Name and password")
        self.answer("Your user name", user)
        self.answer("The password of", password)
        self.notice("Signed in to")
