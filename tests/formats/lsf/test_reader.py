import shlex

import pytest

from corral.formats import bsub_wants, modified, read_bsub, read_jobs
from corral.model.errors import Refusal
from corral.model.habits import LsfSettings, Surroundings
from corral.model.indices import parse_array
from corral.model.spec import Inheritance, JobSpec, Role

MB = 2**20
SCRIPT = """\
## No #! line.
#BSUB -J "my job" -q long   # it's \u201cmine\u201d
##BSUB -W 1:00
  #BSUB -n 4\t
#BSUB -R "span[ptile=2]"
echo start
#BSUB -R rusage[mem=100]
"""


def test_directives_are_read_wherever_they_stand(job_of):
    job = job_of(SCRIPT)
    assert (job.name, job.queue, job.time_limit, job.task_count) == ("my job", "long", None, 2)
    assert (job.roles[0].memory, job.roles[0].script) == (100 * MB, SCRIPT)
    assert (read_jobs(SCRIPT).format, read_jobs(SCRIPT).warnings) == ("lsf", ())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_script_saved_on_windows_is_the_same_job(job_of, bsub, encoding):
    saved = SCRIPT.replace("\n", "\r\n").encode(encoding)
    assert job_of(saved) == bsub("", saved).spec == job_of(SCRIPT)


def test_every_error_is_told_at_its_line():
    lines = ["-W soon", "-n 2", "\u2013q a", "-J 'a", "-Ep x", "-R span[hosts=1] rusage[mem=1]", "-n 2 \\", "-E a b"]
    reading = read_jobs("".join(f"#BSUB {line}\n" for line in lines) + "work\n")
    assert [error.line for error in reading.errors] == [1, 3, 4, 5, 6, 7, 8]
    assert reading.jobs == ()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("#BSUB\u00a0-q a", "a non-breaking space"),
        ("#BSUB -R \u201cspan[hosts=1] rusage[mem=1]\u201d", "a curly quote"),
        ('#BSUB -J "a\u201d', "a curly quote"),
        ("#BSUB -x \u2014q a", "a long dash"),
    ],
)
def test_what_was_pasted_from_a_page_is_named(line, words):
    [error] = read_jobs(f"{line}\nwork\n").errors
    assert words in error.message


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("#BUSB -n 3", "not read as options"),
        ("# BSUB -x", "counts, as in LSF"),
        ("#BSUB -o out the output", '"the output" is ignored'),
        ("#BSUB -o $HOME/out", "no variable is expanded"),
        ("#BSUB -W 1\n#BSUB -W 2", "on line 3 replaces it"),
        ("bsub <<'END'\n#BSUB -q other\nEND", "here-document"),
    ],
)
def test_a_doubtful_line_draws_a_warning(lines, words):
    reading = read_jobs(f"#BSUB -q a\n{lines}\nwork\n")
    [warning] = reading.warnings
    assert words in warning.message
    assert reading.jobs[0].queue == "a"


def test_what_comes_first_tells_a_script_from_yaml():
    assert read_jobs("#BSUB -n 1\ncat <<END\nrun: x\nEND\n").format == "lsf"
    assert read_jobs("run: |\n  #BSUB -n 1\n  work\n").format == "native"
    assert read_jobs("#!/bin/sh\nbsub <<END\n#BSUB -n 1\nwork\nEND\n").format is None


@pytest.mark.parametrize(
    ("first", "interpreter"),
    [
        ("", ("bash",)),
        ("#! /bin/sh -e", ("bash", "--posix", "-e")),
        ("#!/usr/bin/env sh", ("bash", "--posix")),
        ("#!/bin/bash -l", ("/bin/bash", "-l")),
        ("#!/usr/bin/env python3", ("/usr/bin/env", "python3")),
    ],
)
def test_the_first_line_names_the_interpreter(job_of, first, interpreter):
    assert job_of(f"{first}\n#BSUB -n 1\nwork\n").roles[0].interpreter == interpreter


@pytest.mark.parametrize(
    ("line", "wanted"),
    [("", "-"), ("-q a -Is", "-"), ("-x ./a.lsf", "./a.lsf"), ("sleep 1", None), ("'a; b'", None), ("'$X'", None)],
)
def test_bsub_wants_standard_input_or_a_lone_word(line, wanted):
    assert bsub_wants(shlex.split(line)) == wanted


def test_bsub_wants_nothing_after_a_bad_option():
    with pytest.raises(Refusal, match="not an option"):
        bsub_wants(["-y"])


def test_a_commands_words_are_joined_for_the_shell():
    read = read_bsub(["-K", "echo", "-n", "$A  b", ">", "x" * 99], None, Surroundings())
    assert read.spec.roles[0].script == f'echo -n "$A  b" > {"x" * 99}\n'
    assert (read.waits, read.named_queue, read.text, read.script_name) == (True, False, None, None)
    assert read.spec.name == f"echo -n $A b > {'x' * 42}..."


@pytest.mark.parametrize(
    ("content", "is_script"),
    [
        (b"#BSUB -x\nwork\n", True),
        (b"#!/bin/bash\nwork\n", False),
        (b"\xef\xbb\xbf#!/bin/bash\nwork\n", True),
        (b"#!/bin/python\n1\n", False),
        (b"\x7fELF\0", False),
    ],
)
def test_a_named_file_is_a_script_only_if_it_plainly_is_one(bsub, content, is_script):
    read = bsub("./a", content)
    assert read.spec.roles[0].script == (content.decode("utf-8-sig") if is_script else "./a\n")
    assert (read.script_name, read.spec.name) == ("./a" if is_script else None, "./a")


def test_the_command_line_beats_the_script(bsub):
    read = bsub("-q short -R span[hosts=1]", SCRIPT)
    assert (read.spec.queue, read.named_queue, read.spec.task_count) == ("short", True, 1)
    assert read.spec.roles[0].memory is None
    assert [warning.split(" is ignored")[0] for warning in read.warnings] == ["<stdin>:5: -R", "<stdin>:7: -R"]


def test_a_refusal_names_every_fault_and_its_place(bsub):
    with pytest.raises(Refusal, match=r'^-n "x" .*\na.lsf:2: -W "y" [^\n]*$'):
        bsub("-n x a.lsf", "\n#BSUB -W y\nwork\n")


@pytest.mark.parametrize("script", ["", "#BSUB -n 1\n"])
def test_a_script_without_a_command_is_refused(bsub, script):
    with pytest.raises(Refusal, match="no command"):
        bsub("", script)


def test_the_options_of_workflow_tools_are_taken(bsub):
    dask = ["-J dask-worker", "-e l/w-%J.err", '-P "p"', "-n 2", '-R "span[hosts=1]"', "-M 2000", "-W 00:30"]
    parsl = ["-W 0:10", "-J parsl.block-0.1.5", "-o /r/a.stdout", "-n 4", '-R "span[ptile=2]"']
    psij = ['-cwd "/w"', "-env all", "-env A=1", "-env B=2", "-nnodes 2", "-n 4", "-gpu num=1/task", "-M 1024KB"]
    psij += ["-W 1:5", '-G "a"', '-P "a"', '-U "r"', "-e /dev/null", "-o /dev/null"]
    jobs = [bsub("", "".join(f"#BSUB {line}\n" for line in tool) + "work").spec for tool in (dask, parsl, psij)]
    assert [(job.task_count, job.total.gpus, job.time_limit) for job in jobs] == [
        (1, 0, 1800),
        (2, 0, 600),
        (2, 4, 3900),
    ]
    assert (jobs[2].inheritance, jobs[2].roles[0].env) == (Inheritance(), {"A": "1", "B": "2"})
    name = f"Snakemake_rule_a:x={'y' * 300}___(1-2)"
    snakemake = bsub(f"-J '{name}' -o /l -e /l -env all -n 3 -R rusage[mem=333.3333333333333] -R span[hosts=1] -cwd /w")
    assert (snakemake.spec.name[:11], snakemake.spec.name[-8:]) == ("Snakemake_r", "___(1-2)")


BEFORE = "-J a[1-9]%2 -W 5 -w 7 -n 4 -R 'span[ptile=2] rusage[mem=8]' -gpu num=1 -o out -N"


@pytest.mark.parametrize(
    ("change", "after"),
    [
        ("-W 9 -q b", f"{BEFORE} -W 9 -q b"),
        ("-J %5", f"{BEFORE} -J a[1-9]%5"),
        ("-J b", f"{BEFORE} -J b[1-9]%2"),
        ("-Jn", f"{BEFORE} -J [1-9]%2"),
        ("-n 5", f"{BEFORE} -n 5"),
        ("-n 2", f"{BEFORE} -n 2"),
        ("-M 16", f"{BEFORE} -M 16"),
        ("-R rusage[mem=9]", f"{BEFORE} -R rusage[mem=9]"),
        ("-gpu gmem=1G", f"{BEFORE} -gpu gmem=1G"),
        ("-Wn -wn -bn -on -gpun -Rn", "-J a[1-9]%2 -n 4 -N"),
    ],
)
@pytest.mark.parametrize("per", ["host", "slot"])
def test_bmod_changes_only_what_is_named(bsub, change, after, per):
    changed = modified(bsub(BEFORE, per=per).spec, shlex.split(change), Surroundings(LsfSettings("MB", per)))
    assert changed == (bsub(after, per=per).spec, [])


def test_bmod_changes_a_native_job_in_its_own_terms():
    job = JobSpec((Role(command=("a",), replicas=2, millicpus=500, memory=MB),), array=parse_array("1-3"))
    [role] = modified(job, ["-R", "rusage[mem=4]", "-gpu", "num=2"], Surroundings())[0].roles
    assert role == Role(command=("a",), replicas=2, millicpus=500, memory=4 * MB, gpus=2)
    for line, words in [("-n 4", "do not apply"), ("-J a[1-4]", "elements"), ("-I", "after the"), ("", "No option")]:
        with pytest.raises(Refusal, match=words):
            modified(job, line.split(), Surroundings())
