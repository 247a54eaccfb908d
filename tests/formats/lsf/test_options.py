import re
from datetime import datetime

import pytest

from corral.formats import format_condition
from corral.formats.lsf.options import IGNORED, REFUSED
from corral.model.cluster import Node
from corral.model.errors import Refusal
from corral.model.indices import parse_array
from corral.model.resources import Resources
from corral.model.spec import Inheritance, OutputFile

MB, GB = 2**20, 2**30
LOGIN = Inheritance(("HOME", "USER", "SHELL", "LOGNAME"))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", {"name": "work", "platform_retries": 0, "variables": ("lsf",), "millicpus": 1000, "memory": None}),
        ("-J 'a[1-100:2]%10'", {"name": "a", "array": parse_array("1-100:2%10")}),
        ("-J '[2,5]'", {"name": "work", "array": parse_array("2,5")}),
        ("-q long -P p -g /a/b/ -x -H", {"queue": "long", "project": "p", "group": "/a/b", "start_held": True}),
        ("-W 3:00", {"time_limit": 10800}),
        ("-W 5", {"time_limit": 300}),
        ("-qlong -n4 -W10 -M1000 -R'span[hosts=1]'", {"queue": "long", "millicpus": 4000, "memory": 1000 * MB}),
        ("-o a.%J -eo b", {"output": OutputFile("a.%J"), "errors": OutputFile("b", append=False)}),
        ("-o a -oo b", {"output": OutputFile("b", append=False), "errors": None}),
        ("-i in -cwd /w -E 'test -d x'", {"input": "in", "workdir": "/w", "before": "test -d x"}),
        ("-L /bin/bash", {"login_shell": "/bin/bash", "inheritance": LOGIN}),
        ("-env none", {"inheritance": Inheritance(())}),
        ("-env 'all, ~A, B=1'", {"inheritance": Inheritance(None, ("A",)), "env": {"B": "1"}}),
        ("-env \"A,B='x, y'\" -L sh", {"inheritance": Inheritance(("A",)), "env": {"B": "x, y"}}),
        ("-r", {"platform_retries": None}),
        ("-r -rn", {"platform_retries": 0}),
        ("-N -B -u a@b.org", {"notify_on": ("start", "end"), "notify": ("a@b.org",), "notify_if_possible": True}),
        ("-Ne -notify start", {"notify_on": ("start", "failure")}),
        ("-sp 20", {"priority": -30}),
        ("-I", {"interactive": True, "terminal": False}),
        ("-Ip", {"interactive": True, "terminal": True}),
        ("-Is", {"interactive": True, "terminal": True}),
        ("-m 'a b'", {"nodes": ("a", "b")}),
        ("-m 'all ~a'", {"nodes": (), "avoided_nodes": ("a",)}),
        ("-gpu -", {"gpus": 1}),
        ("-gpu mode=shared:gmem=16G:mps=no", {"gpus": 1, "gpu_memory": 16 * GB}),
        ("-R 'rusage[mem=4, ngpus_excl_p=2]'", {"gpus": 2, "memory": 4 * MB, "memory_limit": 0}),
        ("-R 'select[type==any]'", {"node_labels": {}}),
        ("-R 'select[(hname==a || hname==b) && mem>2GB]'", {"nodes": ("a", "b"), "node_memory": 2 * GB}),
        ("-R \"hname!='a' && hname!=b\"", {"avoided_nodes": ("a", "b")}),
        ("-R avx2 -R 'select[model == X5]'", {"node_labels": {"avx2": "true", "model": "X5"}}),
        ("-R 'select[gpu_model0==TITANRTX:gpu_mtotal0>=1024]'", {"gpu_model": "TITAN RTX", "gpu_memory": GB}),
    ],
)
def test_an_option_reaches_its_field_without_a_warning(bsub, line, expected):
    read = bsub(line)
    spec = read.spec
    assert {key: getattr(spec if hasattr(spec, key) else spec.roles[0], key) for key in expected} == expected
    assert read.warnings == []


@pytest.mark.parametrize(
    ("line", "site", "hosts"),
    [
        ("-n 8 -R span[ptile=4] -gpu num=4", {}, [(2, 4, 4)]),
        ("-n 10 -R span[ptile=4] -gpu num=1/task", {}, [(2, 4, 4), (1, 2, 2)]),
        ("-n 2 -R span[ptile=4]", {}, [(1, 2, None)]),
        ("-n 64", {}, [(1, 64, None)]),
        ("-n 64", {"slots_per_host": 64}, [(1, 64, None)]),
        ("-n 65", {"slots_per_host": 64}, [(1, 33, None), (1, 32, None)]),
        ("-n 65 -R span[hosts=1]", {"slots_per_host": 64}, [(1, 65, None)]),
        ("-n 8 -gpu num=1/task", {"slots_per_host": 64, "gpus_per_host": 4}, [(2, 4, 4)]),
        ("-n 8 -gpu num=8", {"slots_per_host": 64, "gpus_per_host": 4}, [(1, 8, 8)]),
        ("-nnodes 3", {}, [(3, 1, None)]),
        ("-nnodes 3 -n 7", {}, [(1, 3, None), (2, 2, None)]),
    ],
)
def test_slots_become_a_task_for_each_host(bsub, line, site, hosts):
    spec = bsub(line, **site).spec
    assert [(role.replicas, role.millicpus // 1000, role.gpus) for role in spec.roles] == hosts
    assert spec.spread == spec.lead_only == (spec.task_count > 1)


@pytest.mark.parametrize(
    ("line", "site", "memory", "limit"),
    [
        ("-M 8", {}, 8 * MB, 8 * MB),
        ("-M 8", {"unit": "GB", "per": "slot"}, 32 * GB, 32 * GB),
        ("-M 8GB -R rusage[mem=512]", {"unit": "KB"}, MB // 2, 8 * GB),
        ("-R rusage[mem=1.5G/task]", {}, 6 * GB, 0),
        ("-R rusage[mem=2G/host]", {"per": "slot"}, 2 * GB, 0),
        ("-R 'rusage[mem=2G/job] span[ptile=2]'", {"per": "slot"}, GB, 0),
    ],
)
def test_memory_follows_the_site_unless_it_says_otherwise(bsub, line, site, memory, limit):
    [role] = bsub(f"-n 4 {line}", **site).spec.roles
    assert (role.memory, role.memory_limit) == (memory, limit)


@pytest.mark.parametrize(
    ("lsf", "real", "other"),
    [
        ("TeslaV100_SXM2_32GB", "Tesla V100-SXM2-32GB", "Tesla V100-SXM2-16GB"),
        ("NVIDIAA100_SXM4_80GB", "NVIDIA A100-SXM4-80GB", "NVIDIA A100 80GB PCIe"),
        ("NVIDIAA10080GBPCIe", "NVIDIA A100 80GB PCIe", "NVIDIA A100-PCIE-40GB"),
        ("NVIDIAH10080GBHBM3", "NVIDIA H100 80GB HBM3", "NVIDIA H100 NVL"),
        ("GeForceRTX2080Ti", "NVIDIA GeForce RTX 2080 Ti", "GeForce RTX 2080"),
        ("NVIDIARTXA6000", "NVIDIA RTX A6000", "Quadro RTX 6000"),
        ("NVIDIAA10", "NVIDIA A10", "NVIDIA A100"),
        ("TeslaK80-12G", "Tesla K80", "Tesla K40m"),
        ("NVIDIAL40S", "NVIDIA L40S", "NVIDIA L40"),
    ],
)
def test_lsfs_name_for_a_gpu_finds_the_drivers(bsub, lsf, real, other):
    model = bsub(f"-gpu gmodel={lsf}").spec.gpu_model
    assert [Node("a", Resources(), gpu_model=name).has_gpu_model(model) for name in (real, other)] == [True, False]


@pytest.mark.parametrize(
    ("begin", "expected"),
    [
        ("20:00", "2027-01-31T20:00"),
        ("12:30", "2027-01-31T12:30"),
        ("8:00", "2027-02-01T08:00"),
        ("30:8:00", "2027-03-30T08:00"),
        ("2:29:8:00", "2028-02-29T08:00"),
        ("2020:1:2:3:04", "2020-01-02T03:04"),
    ],
)
def test_a_begin_time_is_the_next_that_fits_on_the_submitters_clock(bsub, begin, expected):
    now = datetime.fromisoformat("2027-01-31T12:30:20-05:00").timestamp()
    spec = bsub(f"-b {begin}", now=now, utc_offset=-5 * 3600).spec
    assert spec.not_before == datetime.fromisoformat(f"{expected}-05:00").timestamp()


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("12", "done(12)"),
        ("a && ended(7[3]) || started(b*)", "(done(a) && ended(7[3])) || started(b*)"),
        ('a&&(exit("b c")||post_done(2))', "done(a) && (exit('b c') || done(2))"),
        ("exit(1,>2) || exit(1, 3) || exit(1,!=9)", "exit(1, >= 3) || exit(1, 3) || exit(1, != 9)"),
    ],
)
def test_a_dependency_is_read_with_and_before_or(bsub, text, read):
    assert format_condition(bsub(f"-w '{text}'").spec.condition) == read


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("-W 1:00:00", "is not [hours:]minutes"),
        ("-W 0", "between a minute"),
        ("-n 0", "too small"),
        ("-n -J a", "-n needs a value"),
        ("-n 9000 -R span[ptile=1]", "9,000 hosts"),
        ("-M lots", "not an amount of memory"),
        ("-b 25:00", "hour:minute"),
        ("-b 2:30:1:00", "hour:minute"),
        ("-J 'a[1-'", "is no array"),
        ("-g sweeps", "not a job group"),
        ("-cwd /w/%J", "%J, which is not supported"),
        ("-env ~A", "only after all"),
        ("-m 'a! b'", "first host"),
        ("-a 'docker(ubuntu)'", "--image"),
        ("-gpu nun=1", 'Did you mean "num"'),
        ("-gpu mig=3", "whole GPUs"),
        ("-R 'rusage[mem=1'", "do not pair"),
        ("-R 'usage[mem=1]'", 'Did you mean "rusage"'),
        ("-R '1*{a} + 2*{b}'", "compound"),
        ("-R 'rusage[a=1||b=1]'", "alternatives"),
        ("-R 'select[!bigmem]'", '"!bigmem" is not supported'),
        ("-R 'avx || sse'", "|| may only join"),
        ("-R span[ptile=a:2,b:4]", "is not supported"),
        ("-w '!done(1)'", "has a !"),
        ("-w 'done(a[*])'", "[*]"),
        ("-w 'numdone(1, *)'", "uses numdone"),
        ("-w 'done(1) &&'", "ends where a job belongs"),
        ("-w 'exit(1, <0)'", "can never hold"),
        (f"-w '{'(' * 5000}1'", "nests more than"),
        (f"-R '{'(' * 2000}a{')' * 2000}'", "nests more than"),
        (f"-w '{'1&&' * 1000}1'", "more than 1,000 jobs"),
        ("-R a " * 1001, "at most 1,000 options"),
        ("-K -I", "does not go with"),
        ("--gpu 1", 'Did you mean "-gpu"'),
        ("-email a", "not an option"),
        ("\u2013n 4", "a long dash"),
        ("-J a[1\u20135]", "a long dash"),
        ("-gpu \u201cnum=4\u201d", "a curly quote"),
        ("-n\u00a04", "a non-breaking space"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_option_is_refused_with_its_reason(bsub, line, words):
    with pytest.raises(Refusal, match=re.escape(words)):
        bsub(line)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("-sp 90", "counts as 50"),
        ("-n 2,8", "gets the least"),
        ("-q 'a b'", "the first"),
        ("-m 'a+2 others'", "preferences"),
        ("-gpu mps=yes", "mps is ignored"),
        ("-R rusage[scratch=5]", "rusage[scratch] is ignored"),
        ("-R 'affinity[core(2, same=socket)]'", "affinity[...] is ignored"),
        ("-R 'select[ut<0.5]'", "by ut"),
        ("-R 'select[a10 || h100]'", "choice of GPU models"),
        ("-a poe", "no esub"),
        ("-env A=$B", "does not expand"),
    ],
)
def test_what_is_not_done_as_asked_draws_a_warning(bsub, line, words):
    [warning] = bsub(line).warnings
    assert words in warning


@pytest.mark.parametrize("name", IGNORED)
def test_a_harmless_option_is_named_and_changes_nothing(bsub, name):
    read = bsub(name if name in ("-ar", "-datachk", "-ul") else f"{name} 1")
    assert read.spec == bsub("").spec
    assert read.warnings[0].startswith(f"{name} is ignored: ")


@pytest.mark.parametrize("name", REFUSED)
def test_an_option_that_would_change_what_runs_is_refused_by_name(bsub, name):
    with pytest.raises(Refusal, match=f"^{name} is not supported"):
        bsub(f"{name} 1")
