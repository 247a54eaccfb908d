"""Writes portal.png: the home page of a busy site that is made up for it. It needs Chromium and Playwright.

python docs/screenshot.py
"""

import getpass
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from corral import Client
from corral.wire.home import Home

CORRAL = str(Path(sys.executable).with_name("corral"))
PASSWORD = os.urandom(12).hex()
SETTINGS = """
nodes:
  - {name: gpu1, cpus: 64, memory: 512Gi, gpus: 8, gpu_model: A100}
  - {name: gpu2, cpus: 64, memory: 512Gi, gpus: 8, gpu_model: A100}
  - {name: gpu3, cpus: 96, memory: 1Ti, gpus: 8, gpu_model: H100}
  - {name: gpu4, cpus: 32, memory: 256Gi, gpus: 8, gpu_model: L40S}
queues:
  vision: {default: true, guarantee: {gpus: 12}, max: {gpus: 24}, default_time: 24h}
  language: {guarantee: {gpus: 8}, max: {gpus: 16}, default_time: 24h}
  short: {max: {gpus: 8}, max_time: 1h}
debug_hold: 6h
stop_grace: 1s
container_engine: none
"""
RUNS = "exec sleep 3600"
NO_MEMORY = "echo torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB; exit 1"
SWEEP = f"case $CORRAL_ARRAY_INDEX in 4) {NO_MEMORY};; [1-9]|1[0-4]) ;; *) {RUNS};; esac"
# The user, the name, how many minutes ago it began, the script, the state that it comes to, and what it asks for.
JOBS = [
    ("ada", "prepare-shards", 42, "true", "succeeded", {"cpus": 16}),
    ("bo", "llama-finetune", 610, RUNS, "running", {"gpus": 8, "gpu_model": "H100", "queue": "language"}),
    ("ada", "vit-large-batch", 7, NO_MEMORY, "failed", {"gpus": 4}),
    ("ada", "resnet-baseline", 205, "true", "succeeded", {"gpus": 2}),
    ("ada", "vit-pretrain", 327, RUNS, "running", {"gpus": 4, "replicas": 2, "gpu_model": "A100"}),
    ("cy", "tokenizer-eval", 24, RUNS, "running", {"gpus": 2, "gpu_model": "L40S", "queue": "short"}),
    ("ada", "segment-coco", 18, "echo \"KeyError: 'lable'\"; exit 1", "debugging", {"gpus": 2, "debug": True}),
    ("ada", "lr-sweep", 96, SWEEP, "running", {"gpus": 1, "array": "1-24%4"}),
    ("ada", "vit-huge", 12, RUNS, "pending", {"gpus": 8, "gpu_model": "H100"}),
    ("ada", "evaluate", 9, RUNS, "held", {"gpus": 1, "after": ["5"]}),
]


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "the site did not come to its state"
        time.sleep(0.1)


def age(database):
    """While the server is stopped, so that the jobs look as if they had run for a while."""
    with closing(sqlite3.connect(database)) as connection, connection:

        def earlier(text, minutes):
            return re.sub(r'("started_at":)([\d.]+)', lambda at: f"{at[1]}{float(at[2]) - 60 * minutes}", text)

        connection.create_function("earlier", 2, earlier)
        for number, (_, _, minutes, *_) in enumerate(JOBS, 1):
            for change in (
                "submissions SET submitted_at = submitted_at - 60 * :minutes",
                "jobs SET progress = earlier(progress, :minutes)",
                "tasks SET record = earlier(record, :minutes)",
            ):
                connection.execute(f"UPDATE {change} WHERE job = :job", {"minutes": minutes, "job": number})


@contextmanager
def busy_site(home):
    """Yields its URL."""

    def corral(*words):
        env = {name: value for name, value in os.environ.items() if not name.startswith("CORRAL_")}
        subprocess.run([CORRAL, *words], env=env | {"CORRAL_HOME": str(home)}, capture_output=True, check=True)

    (home / "corral.yaml").write_text(SETTINGS)
    corral("server", "start")
    admin, clients = Client(home=home), {}
    try:
        for user in dict.fromkeys(job[0] for job in JOBS):
            admin.add_user(user, PASSWORD, account=getpass.getuser())
            clients[user] = Client(admin.server().url, admin.create_token("picture", user=user).token)
        for user, name, _, script, state, options in JOBS:
            job = clients[user].submit(["sh", "-c", script], name=name, folder=home, **options)
            until(lambda: (now := admin.job(job)).state == state and (not now.array or now.array.succeeded == 13))  # noqa: B023
        corral("server", "stop")
        age(Home(home).database)
        corral("server", "start")
        yield admin.server().url
    finally:
        for job in admin.jobs():
            admin.stop(job)
        until(lambda: all(job.ended for job in admin.jobs()))
        corral("server", "stop")


@contextmanager
def signed_in(url):
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 1280, "height": 690})
        page.goto(f"{url}/sign-in")
        page.get_by_label("User").fill("ada")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in", exact=True).click()
        page.get_by_role("heading", name="My jobs").wait_for()
        yield page


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, busy_site(Path(folder)) as url, signed_in(url) as page:
        page.wait_for_load_state("load")
        page.screenshot(path=Path(__file__).with_name("portal.png"))
