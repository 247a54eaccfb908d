import subprocess

import pytest

from corral.formats import write_jobs
from corral.model.errors import Refusal


def test_a_native_job_becomes_a_tidy_script(job_of):
    written = write_jobs([job_of("name: a\ngpus: 2\ncpus: 4\nmemory: 8Gi\ntime: 3h\nafter: 7\nrun: [ls, a b]")], "lsf")
    options = ["-J a", "-W 3:00", '-w "done(7)"', "-r", "-n 4", '-R "span[hosts=1]"', '-R "rusage[mem=8GB/host]"']
    header = "".join(f"#BSUB {option}\n" for option in (*options, "-M 8GB", "-gpu num=2"))
    assert (written.text, written.warnings) == (f"#!/bin/bash\n{header}exec ls 'a b'\n", ())


def test_a_script_keeps_its_strictness_and_its_variables(job_of):
    job = job_of('env: {A: "it\'s $x"}\nrun: |\n  printenv A\n  false\n  echo on\n')
    done = subprocess.run(["bash", "-c", write_jobs([job], "lsf").text], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (1, "it's $x\n")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("image: x", "no place for image"),
        ("retries: 2", "no place for retries"),
        ("replicas: 2", "blaunch"),
        ("time: 90s", "rounded up"),
        ("cpus: 0.5", "becomes 1"),
        ("priority: 5", "becomes 0"),
        ("name: a[b]", '"a_b_"'),
        ("secrets: {a: b}", "plain text"),
        ("node_labels: {a/b: c}", "a/b=c"),
        ("not_before: 2030-01-31T20:00+01:00", "UTC"),
    ],
)
def test_what_lsf_cannot_express_is_named(job_of, line, words):
    [warning] = write_jobs([job_of(f"{line}\nrun: work")], "lsf").warnings
    assert words in warning


def test_several_roles_or_jobs_are_refused(job_of):
    with pytest.raises(Refusal, match="several roles"):
        write_jobs([job_of("roles: {a: {run: x}, b: {run: y}}")], "lsf")
    with pytest.raises(Refusal, match="holds one job"):
        write_jobs([job_of("run: x")] * 2, "lsf")


def test_a_script_runs_by_its_interpreter_in_openpai_and_its_losses_are_named(job_of, run):
    written = write_jobs([job_of("#BSUB -o out -P p -w 7 -n 2 -R span[ptile=1]\nfalse\necho on$UNSET\n")], "openpai")
    assert run(job_of(written.text)) == (0, ["on"])
    for key in ("output", "project", "condition", "lead_only", "spread", "variables: lsf"):
        assert any(key in warning for warning in written.warnings)


def test_the_native_format_keeps_a_begin_time_and_names_a_terminal(job_of, bsub):
    job = bsub("-b 20:00 -Is", now=1.8e9).spec
    written = write_jobs([job], "native")
    assert job_of(written.text).not_before == job.not_before
    assert "corral run -it" in written.warnings[0]
