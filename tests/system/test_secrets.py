import sys

import pytest

from tests.harness import gate


def test_a_stored_secret_reaches_the_job_and_nothing_else(site):
    site.out("secret", "set", "TOKEN", input="s3cret-value\n")
    file = site.write("job.yaml", "stored_secrets: TOKEN\nenv: {B: 'x${{ secrets.TOKEN }}'}\nrun: echo $TOKEN $B")
    assert site.out("run", file) == "s3cret-value xs3cret-value\n"
    assert site.out("run", "--", "sh", "-c", "echo ${TOKEN-unset}") == "unset\n"
    done = site.run("run", "--secret", "TOKEN", "--", sys.executable, "-c", "import os; int(os.environ['TOKEN'])")
    job = site.client.jobs()[-1]
    assert (done.returncode, job.diagnosis.evidence.endswith("'***'")) == (1, True)
    assert "s3cret" not in site.out("secret", "--json") + site.out("show", job.ref, "--json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_gives_the_same_value(site, encoding):
    (site.folder / "token").write_bytes("välue\r\n".encode(encoding))
    site.out("secret", "set", "SAVED", "--from-file", "token")
    assert site.out("run", "--secret", "SAVED", "--", "sh", "-c", 'printf %s "$SAVED"') == "välue"


@pytest.mark.parametrize("changed", [False, True])
def test_a_diagnosis_holds_no_secret_that_is_quoted_or_has_changed_since(site, changed):
    site.client.set_secret("KEY", "first line\nback\\slash")
    job = site.submit(f"{gate('go')}; python -c 'import os; os.environ[os.environ[\"KEY\"]]'", "--secret", "KEY")
    site.reaches(job, "running")
    if changed:
        site.client.set_secret("KEY", "another")
    site.write("go")
    found = site.client.wait(job).diagnosis
    assert (found.evidence, "first" in found.message) == (None if changed else "KeyError: '***'", False)


def test_a_job_whose_secret_was_removed_while_it_waited_says_so(site):
    site.client.set_secret("BRIEF", "x")
    first = site.submit("sleep 600", "--replicas", "2", "--gpus", "4")
    job = site.submit("true", "--secret", "BRIEF", "--gpus", "1")
    site.out("secret", "rm", "BRIEF")
    site.out("stop", first)
    assert "the secret BRIEF has been removed" in site.client.wait(job).diagnosis.message


@pytest.mark.parametrize(
    ("line", "given", "message"),
    [
        ("secret set A=hunter2", "", "A value is no argument"),
        ("secret set A hunter2", "", "A value is no argument"),
        ("secret set A", "", "The value is empty"),
        ("secret set A", "x" * 70000, "over 64 KiB"),
        ("secret set a-b", "x", "cannot name a secret"),
        ("secret set A --registry ghcr.io", "x", "both --registry and --username"),
        ("secret rm NEVER", "", "You have no secret"),
        ("submit --secret NEVER -- true", "", "corral secret set NEVER"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_refused_without_the_value(site, line, given, message):
    refusal = site.refused(*line.split(), input=given)
    assert (message in refusal, "hunter2" in refusal) == (True, False)
