import pytest

from corral.client.errors import Refused
from tests.harness import until


def test_a_container_is_measured_and_not_the_engine_that_started_it(yard):
    script = "x=$(head -c 8000000 /dev/zero | tr '\\0' x); while :; do :; done"
    job = yard.site.submit(script, "--image", "localhost/box")
    use = until(lambda: (found := yard.site.client.use(job)).cpus and found)
    assert (use.cpus.peak > 0.02, 7 < use.memory_mb.peak < 30, use.gpus, use.unmeasured) == (True, True, None, {})


def test_a_short_job_has_no_figures_and_what_it_lacks_is_refused(site):
    site.client.wait(job := site.submit("true"))
    assert ((use := site.client.use(job)).attempt, use.ends, use.cpus) == (1, [], None)
    for reference, choice, words in [
        (job, {"attempt": 2}, "it has made 1 attempt"),
        (job, {"task": "main.1"}, "Its tasks are: main.0"),
        (site.submit("true", "--array", "1-2"), {}, "Name one of its elements"),
    ]:
        with pytest.raises(Refused, match=words):
            site.client.use(reference, **choice)
