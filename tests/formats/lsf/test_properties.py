import contextlib
import shlex
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from corral.formats import format_condition, modified, parse_condition, read_bsub, read_jobs, write_jobs
from corral.formats.lsf.options import KNOWN
from corral.formats.lsf.script import without_directives
from corral.model import conditions
from corral.model.errors import Refusal
from corral.model.habits import LsfSettings, Surroundings

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=200)

PIECES = (
    "select[ rusage[ span[ ] [ ( ) && || ! == != > = : , / % - ~ * ' \" # \\ . 0 1 60 99999999999999999999 1e99 \u00b2 "
    "\u0663 \u2013 \u201c mem hname ptile hosts num gmodel gmem ngpus_shared task GB done exit all none a"
)
NOISE = st.lists(st.sampled_from([*PIECES.split(), " ", "\t"]), max_size=8).map("".join)
TAKEN = "-b -E -env -g -gpu -J -M -m -n -nnodes -o -q -R -sp -u -W -w"
WORDS = st.lists(st.tuples(st.sampled_from(TAKEN.split()) | st.sampled_from(sorted(KNOWN)), NOISE), max_size=3)
SITES = st.builds(
    Surroundings,
    st.builds(LsfSettings, st.sampled_from(["KB", "MB", "GB"]), st.sampled_from(["slot", "host"])),
    st.none() | st.integers(1, 64),
    st.none() | st.integers(0, 8),
    st.none() | st.floats(0, 4e9),
    st.integers(-43200, 43200),
)
TESTS = st.sampled_from([conditions.Test(name) for name in ("done", "ended", "exit", "started")])
TERMS = st.builds(conditions.Condition, TESTS, job=st.sampled_from(["7", "7[3]", "a*", "a b", "it's", "f(x)", "done"]))
CODES = st.sampled_from([((3, 3),), ((0, 9),), ((4, 255),), ((0, 1), (3, 255))])
CONDITIONS = st.recursive(
    TERMS | st.builds(conditions.Condition, st.just(conditions.Test.EXIT), job=st.just("7"), codes=CODES),
    lambda parts: st.builds(
        conditions.Condition,
        st.sampled_from([conditions.Test.ALL, conditions.Test.ANY]),
        st.lists(parts, min_size=2, max_size=3).map(tuple),
    ),
    max_leaves=8,
)
GOOD = [
    *("-J 'a b[1-9:2]%2'", "-q long", "-P p", "-g /a", "-W 90", "-sp 3", "-H", "-r", "-x", "-B", "-N", "-u a@b.org"),
    *("-n 7", "-R span[ptile=3]", "-R rusage[mem=1.5GB]", "-R rusage[mem=2/task]", "-M 3GB", "-m 'a b'", "-L /bin/sh"),
    *("-gpu num=1/task", "-gpu num=2:gmodel=TeslaV100_SXM2_32GB:gmem=9G", "-R 'hname!=c && avx && mem>4 && model==X'"),
    *("-R 'select[a10 || a30]'", "-w \"a || exit('b c', >2)\"", "-oo 'o %J'", "-e e", "-i i", "-cwd /w"),
    *("-E \"test -d 'a b'\"", "-env \"all,~A,B='x, y'\"", "-env none"),
]
SCRIPTS = st.builds(
    lambda first, lines: first + "".join(f"#BSUB {line}\n" for line in lines) + "work\n",
    st.sampled_from(["", "#!/bin/sh\n", "#!/usr/bin/env python3\n"]),
    st.lists(st.sampled_from(GOOD), min_size=1, max_size=12, unique=True),
)


@SEEDED
@given(WORDS, SITES)
def test_any_options_are_read_or_refused(pairs, site):
    words = [word for pair in pairs for word in pair]
    job = read_bsub(["-n", "3", "-R", "span[ptile=2]", "-M", "4", "work"], None, site).spec
    with contextlib.suppress(Refusal):
        read_bsub([*words, "work"], None, site)
    with contextlib.suppress(Refusal):
        modified(job, words, site)
    reading = read_jobs("#BSUB -x\n" + "".join(f"#BSUB {name} {value}\n" for name, value in pairs) + "work\n", site)
    assert bool(reading.jobs) == reading.valid
    assert all(error.line for error in reading.errors)


@SEEDED
@given(st.integers(1, 1000), st.none() | st.integers(1, 64), SITES)
def test_the_hosts_have_exactly_the_slots_asked_for(slots, tile, site):
    span = f"-R span[ptile={tile}]" if tile else ""
    spec = read_bsub(shlex.split(f"-n {slots} {span} -gpu num=1/task work"), None, site).spec
    assert (spec.total.millicpus, spec.total.gpus) == (slots * 1000, slots)
    assert all(0 < role.gpus <= (tile or site.slots_per_host or slots) for role in spec.roles)


@SEEDED
@given(CONDITIONS)
def test_a_condition_survives_being_written(condition):
    assert parse_condition(format_condition(condition)) == condition


@SEEDED
@given(SCRIPTS)
def test_a_script_is_the_same_job_after_a_conversion(script):
    def bare(job):
        return replace(job, roles=tuple(replace(role, script=without_directives(role.script)) for role in job.roles))

    [job] = read_jobs(script).jobs
    native, lsf = write_jobs([job], "native"), write_jobs([job], "lsf")
    assert (read_jobs(native.text).jobs, native.warnings) == ((job,), ())
    assert (bare(read_jobs(lsf.text).jobs[0]), lsf.warnings) == (bare(job), ())
