"""What pages keep from their readers, and what they put into the audit log."""

import re
import subprocess

from tests.harness import BIN, until
from tests.portal.test_jobs import fetch


def test_an_admins_open_pages_make_one_entry_each_and_every_change_makes_its_own(site):
    owner, admin = site.person(), site.person(admin=True)
    job = owner.client.submit(text="{run: 'true', start_held: true}")
    for verb in ("resume", "suspend", "resume"):
        for path in (*(f"/jobs/{job.ref}/{tab}" for tab in ("logs", "file", "use")), f"/storage/personal@{owner.name}"):
            assert fetch(admin, path)[0] == 200
        fetch(admin, f"/commands/{verb}", f"job={job.ref}".encode())

    def entries():
        return [one.text.partition(":")[0] for one in site.client.audit(user=admin.name)]

    until(lambda: entries().count("was allowed to resume it") == 2)
    deeds = ("read its logs", "resume it", "resume it", "see what was submitted", "suspend it")
    assert sorted(entries()) == [f"used the personal volume of {owner.name}", *(f"was allowed to {x}" for x in deeds)]


def test_a_secret_does_not_show_in_the_name_of_a_job_that_is_named_after_its_command(site):
    owner = site.person()
    bsub = [BIN / "bsub", "-gpu", "num=1", "HF_TOKEN=xyzzy sleep 600"]
    said = subprocess.check_output(bsub, env=owner.env, cwd=site.folder, text=True)
    job = site.reaches(re.search(r"\d+", said)[0], "running")
    assert "xyzzy" in job.name
    own = (f"/jobs/{job.ref}/file", f"/submit?from={job.ref}", f"/cluster/nodes/{job.tasks[0].node}")
    for path in ("/", "/jobs", "/cluster", "/cluster/schedule", *own):
        text = fetch(owner, path)[1]
        assert (path, "HF_TOKEN=__hidden_1__ sleep" in text, "xyzzy" in text) == (path, True, False)
