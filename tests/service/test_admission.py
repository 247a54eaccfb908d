import os

import pytest


@pytest.mark.parametrize(("admin", "asked", "given"), [(False, 5, 0), (False, -5, -5), (True, 5, 5)])
def test_only_an_admin_can_raise_a_priority(site, admin, asked, given):
    submitted = site.person(admin=admin).client.submit_many(["true"], priority=asked)
    assert (submitted.jobs[0].priority, len(submitted.warnings)) == (given, asked != given)


def test_a_queues_image_is_for_jobs_that_do_not_decline_it(site):
    site.out("queue", "create", queue := f"imaged-{os.urandom(3).hex()}", "--image", "nowhere.invalid/usual:1")
    try:
        assert "cannot name an image" in site.refused("queue", "set", queue, "--image", "Not An Image")
        tried = site.run("submit", "--queue", queue, "--dry-run", "--", "true")
        assert "nowhere.invalid/usual:1" in tried.stdout + tried.stderr
        job = site.submit("true", "--queue", queue, "--no-image")
        site.out("wait", job, site.out("rerun", job).strip())
    finally:
        site.out("queue", "delete", queue)
