"""How long the portal takes to show the end of a large log, against a small one. Exits with 1 past 1.25 times.

    python benchmarks/portal_logs.py [--gb N] [--rounds N]

It needs Chromium and Playwright, and room for one large log in the scratch folder.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from corral import Client

CORRAL = str(Path(sys.executable).with_name("corral"))
PASSWORD = "only for this benchmark"
SMALL, MOST = 100_000, 1.25
SHAPES = {"lines": "cat", "one line": "tr '\\n' ' '", "one progress bar": "tr '\\n' '\\r'"}
LINE = "step 120450 of 900000: loss 0.48213, learning rate 3.0e-4, 18,230 tokens a second"
WATCH = """
window.shown = new Promise((resolve) => new MutationObserver(() => {
  if (document.querySelector(".log")?.textContent.includes("THE END")) resolve(performance.now());
}).observe(document, { childList: true, subtree: true }));
"""


def printed(client, size, shape):
    job = client.submit(["sh", "-c", f"yes '{LINE}' | head -c {size} | {shape}; echo THE END"])
    if client.wait(job).state != "succeeded":
        sys.exit("A job could not print its log. Is there room?")
    return job.ref


def milliseconds(page, url):
    page.goto(url)
    return page.evaluate("shown")


def run(args, home, page):
    client = Client(home=home)
    client.add_user("reader", PASSWORD, admin=True)
    page.goto((url := client.server().url) + "/sign-in")
    page.get_by_label("User").fill("reader")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Sign out").wait_for()
    page.add_init_script(WATCH)
    worst = 0
    for name, shape in SHAPES.items():
        jobs = [printed(client, size, shape) for size in (SMALL, int(args.gb * 10**9))]
        rounds = [[milliseconds(page, f"{url}/jobs/{job}/logs") for job in jobs] for _ in range(args.rounds + 1)]
        small, large = map(statistics.median, zip(*rounds[1:], strict=True))
        print(f"{args.gb:g} GB of {name}: {large / small:.2f}x ({large:.0f} ms against {small:.0f} ms)", flush=True)
        worst = max(worst, large / small)
        for log in home.glob("logs/*/*/*.log"):
            log.unlink()
    return worst > MOST


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gb", type=float, default=1)
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        os.chdir(folder)
        os.environ.update(CORRAL_HOME=f"{folder}/home", CORRAL_URL="")
        flags = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        try:
            subprocess.run([CORRAL, "server", "start"], check=True, capture_output=True)
            sys.exit(run(args, Path(folder, "home"), browser.new_page()))
        finally:
            subprocess.run([CORRAL, "server", "stop"], capture_output=True)


if __name__ == "__main__":
    main()
