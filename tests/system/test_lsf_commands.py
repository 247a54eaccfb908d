import getpass
import json
import re
import signal
import subprocess
import sys

import pytest

from corral.cli.lsf.fields import FIELDS
from corral.cli.lsf.main import COMMANDS
from tests.harness import BIN, CLUSTER, gate, until
from tests.inside import Pty, through_url, use_as_a_terminal
from tests.lsf import Lsf

HEADER = "JOBID   USER    STAT  QUEUE      FROM_HOST   EXEC_HOST   JOB_NAME   SUBMIT_TIME"
SATORI = "preset: satori\nnodes: [{name: a, cpus: 8, memory: 64Gi, gpus: 4}]\nstop_grace: 1s\ncontainer_engine: none\n"
TWO_HOSTS = '-n 4 -R "span[ptile=2]"'


@pytest.fixture
def lsf(site):
    return Lsf(site)


def test_bsub_takes_a_command_a_file_or_its_input(lsf):
    lsf.site.write("job.lsf", "#BSUB -q short\r\necho from the script\r\n")
    assert re.fullmatch(r"Job <\d+> is submitted to default queue <normal>\.\n", lsf.out("bsub /bin/true"))
    for words in ("job.lsf", "< job.lsf"):
        assert re.fullmatch(r"Job <\d+> is submitted to queue <short>\.\n", lsf.out(f"bsub {words}"))
        assert lsf.output_of(words, "") == "from the script\n"
    assert lsf.output_of("echo a command", "") == "a command\n"
    assert lsf.out("BSUB_QUIET=1 bsub true") == ""


def test_bsub_asks_a_terminal_for_the_script(lsf):
    with Pty(lsf.site, "-o", "typed", program=BIN / "bsub") as pty:
        pty.shows("bsub> ")
        pty.answers("echo typed in", "bsub> ")
        pty.type("\x04")
        pty.shows("is submitted")
    assert "typed in" in lsf.site.lines("typed")


@pytest.mark.parametrize("words", ["-q nowhere true", "-W soon true", "-Zz true", "-n", "", "\N{EN DASH}n 4 true"])
def test_a_refused_job_is_not_submitted(lsf, words):
    assert lsf.refused(f"bsub {words}").endswith("Job not submitted.")


@pytest.mark.parametrize(
    ("words", "printed"),
    [
        ("""bash -c 'x=1; echo one; echo $x'""", "one\n1\n"),
        ("""printf '%s.' 'a b' '' 'in $LSB_QUEUE' 'say "hi"'""", 'a b..in normal.say "hi".'),
        ("""echo a '|' tr a b""", "b\n"),
    ],
)
def test_a_commands_words_stay_as_they_were_typed(lsf, words, printed):
    assert lsf.output_of(words, "") == printed


def test_a_script_without_directives_runs_in_place(lsf):
    (lsf.site.folder / lsf.site.write("run.sh", '#!/bin/sh\necho "$0"\n')).chmod(0o755)
    assert lsf.output_of("./run.sh", "") == "./run.sh\n"


def test_a_tilde_is_the_home_and_both_streams_keep_their_order_in_one_file(lsf):
    for flags in ("-oo '~/logs/f'", "-oo '~/logs/f' -eo '~/logs/f'"):
        lsf.out(f"HOME=$PWD bsub -K {flags} 'for i in 1 2 3; do echo o$i; echo e$i >&2; done' 2>&1")
        assert lsf.site.lines("logs/f") == ["o1", "e1", "o2", "e2", "o3", "e3"]


@pytest.mark.parametrize("option", ["-gpu", "-sum"])
def test_an_option_of_lsfs_is_not_read_as_joined_letters(lsf, option):
    assert f"does not support the option {option}" in lsf.refused(f"bjobs {option}")


def test_a_script_file_saved_as_utf_16_is_still_a_script(lsf):
    (lsf.site.folder / "wide.lsf").write_text("#BSUB -q short\r\necho wide\r\n", encoding="utf-16")
    assert lsf.output_of("wide.lsf", "") == "wide\n"


def test_memory_that_looks_like_kilobytes_points_to_lsf_conf(lsf):
    assert "corral lsf env" in lsf.refused("bsub -M 1000000 true")


def test_bsub_k_waits_and_has_the_jobs_code(lsf):
    done = lsf.run("bsub -K -m b 'echo unseen; exit 3'")
    assert (done.returncode, done.stdout.count("\n")) == (3, 1)
    assert done.stderr == "<<Waiting for dispatch ...>>\n<<Starting on b>>\n<<Job is finished>>\n"


def test_bsub_i_passes_both_streams(lsf):
    done = lsf.run("bsub -I 'tr a-z A-Z; exit 4'", input="shout\n")
    assert (done.returncode, done.stdout.splitlines()[1:]) == (4, ["SHOUT"])
    assert lsf.out("bsub -I", input="echo scripted\ncat\n").splitlines()[1:] == ["scripted"]
    assert "piped2" in lsf.out("bsub -Is bash", input="test -t 0 && echo piped$((1+1))\n")


def test_satoris_interactive_line_gives_a_shell_with_four_gpus_for_three_hours(make_site):
    site = make_site(SATORI)
    line = 'exec bsub -W 3:00 -q interactive -gpu "num=4" -R "select[type==any]" -Ip bash'
    with Pty(site, "-c", line, program="bash") as pty:
        pty.shows("Job <1> is submitted to queue <interactive>.\r\n<<Waiting for dispatch ...>>")
        pty.shows("<<Starting on a>>")
        pty.answers("echo gpus $CUDA_VISIBLE_DEVICES", "gpus 0,1,2,3")
        assert site.client.job(1).time_limit_s == 3 * 3600
        use_as_a_terminal(pty)


def test_ctrl_c_ends_an_interactive_job_that_waits(lsf):
    lsf.submit("-m a -x sleep 600")
    with Pty(lsf.site, "-J", "impatient", "-m", "a", "-Is", "bash", program=BIN / "bsub") as pty:
        pty.shows("<<Waiting for dispatch ...>>")
        pty.type("\x03")
        assert pty.exit_code() == 128 + signal.SIGINT
    assert lsf.stats("-a -J impatient") == ["EXIT"]


def test_bjobs_has_lsfs_columns(lsf):
    assert (lsf.run("bjobs").returncode, lsf.run("bjobs").stderr) == (0, "No unfinished job found\n")
    assert lsf.refused("LSB_BJOBS_CONSISTENT_EXIT_CODE=Y bjobs") == "No unfinished job found"
    held, job = lsf.submit("-H -J held true"), lsf.submit(f"{TWO_HOSTS} -J a-rather-long-name sleep 600")
    lsf.reaches(job, "RUN")
    header, first, second, waiting = lsf.out("bjobs").splitlines()
    assert header == HEADER
    assert first.startswith(f"{job:<7} {getpass.getuser():<7.7} RUN   normal     ")
    assert re.fullmatch(r"2\*[ab] {9}\*long-name \w{3} [ \d]\d \d\d:\d\d", first[header.index("EXEC_HOST") :])
    assert re.fullmatch(r" {45}2\*[ab]", second)
    assert (waiting.split()[:3:2], waiting.index("held")) == ([held, "PSUSP"], header.index("JOB_NAME"))
    assert re.search(r" 2\*[ab]:2\*[ab] +a-rather-long-name ", lsf.out(f"bjobs -w -noheader {job}"))
    assert lsf.out(f"bjobs -o \"id:-9 name:5 exit_code delimiter='|'\" {job}").splitlines() == [
        "    JOBID|JOB_N|EXIT_CODE",
        f"{job:>9}|*name|-",
    ]
    assert lsf.refused("bjobs 999999") == "Job <999999> is not found"
    assert json.loads(lsf.out(f"bjobs -json -o 'jobid stat exit_code' {job} 999999")) == {
        "COMMAND": "bjobs",
        "JOBS": 2,
        "RECORDS": [
            {"JOBID": job, "STAT": "RUN", "EXIT_CODE": ""},
            {"JOBID": "999999", "ERROR": "Job <999999> is not found"},
        ],
    }


def test_bjobs_picks_by_state_and_by_filter(make_site):
    lsf = Lsf(make_site())
    for words in ("-J done true", "-J exit false", "-P p -g /g/h -m a sleep 600", "-q short -w 'done(3)' true"):
        lsf.submit(words)
    lsf.out("bsub -H -J 'x(1)' true; bsub -m b sleep 600; bwait -w 'ended(1) && ended(2) && started(6)'; bstop 6")
    lsf.reaches("-a", "RUN", "USUSP", "PEND", "PSUSP", "DONE", "EXIT")
    picked = {"": "3645", "-u all": "3645", "-u nobody": "", "-d": "12", "-r": "3", "-p": "45", "-s": "65", "-P p": "3"}
    picked |= {
        "-q short": "4",
        "-aJ 'e*t'": "2",
        "-J 'x(1)'": "5",
        "-g /g": "3",
        "-m b": "6",
        "2 1": "21",
        "-rd": "312",
    }
    for words, ids in picked.items():
        assert "".join(lsf.out(f"bjobs -noheader -o id {words}").split()) == ids, words
    assert re.search(r"\n It waits for .*3.*;\n5 ", lsf.out("bjobs -p"))
    assert "\n Job was suspended by the user while running;\n" in lsf.out("bjobs -s")
    every_field = json.loads(lsf.out(f"bjobs -a -json -o '{' '.join(FIELDS)}'"))["RECORDS"]
    assert [(one["EXIT_CODE"], one["DEPENDENCY"]) for one in every_field[2::3]] == [("", "done(3)"), ("1", "")]


def test_the_long_form_has_the_expected_start_and_the_diagnosis(lsf):
    lsf.reaches(lsf.submit("-m a -x -W 30 sleep 600"), "RUN")
    waiting = lsf.submit("-m a true")
    assert re.search(r"(?s)Status <PEND>.* PENDING REASONS:.* expected to start at ", lsf.out(f"bjobs -l {waiting}"))
    failed = lsf.submit(f"-m b -J {'n' * 50} python -c \"'import no_such_module'\" {'word ' * 40}")
    lsf.reaches(failed, "EXIT")
    wrapped, plain = lsf.out(f"bjobs -l {failed}"), lsf.out(f"bjobs -UF {failed}")
    assert re.search(r"(?s): Exited with exit code 1\..* DIAGNOSIS:.*no_such_module", plain)
    assert wrapped.replace("\n" + " " * 21, "") == plain != wrapped
    assert "Project <default>" in wrapped


def test_an_arrays_elements_are_rows_before_they_start(lsf):
    job = lsf.submit("-J 'sweep[1-9:2]%2' sleep 600")
    lsf.reaches(job, "RUN", "RUN", "PEND", "PEND", "PEND")
    assert len(re.findall(r"\n .* 2 .*;", lsf.out("bjobs -p"))) == 3
    assert lsf.out(f"bjobs -noheader -o 'jobindex name' '{job}[4-7]'") == "5 sweep[5]\n7 sweep[7]\n"
    assert lsf.out(f"bkill '{job}[5-7]'") == f"Job <{job}[5]> is being terminated\nJob <{job}[7]> is being terminated\n"
    lsf.out(f"bstop '{job}[9]' '{job}[1]'")
    lsf.reaches(job, "USUSP", "RUN", "EXIT", "EXIT", "PSUSP")
    assert lsf.out(f"bjobs -A -noheader {job}").split()[3:] == ["5", "0", "0", "1", "2", "0", "1", "1"]
    assert lsf.stats("-J 'sweep[3]'") == ["RUN"]
    assert lsf.out("bjobs -l").count("Job Name <sweep[") == 3
    large = lsf.submit("-H -J 'large[1-20000]' true")
    assert lsf.stats(large) == ["PSUSP"] * 20000
    assert lsf.out(f"bkill {large}") == f"Job <{large}> is being terminated\n"
    assert lsf.stats(large) == ["EXIT"] * 20000
    assert "Completed <exit>; TERM_OWNER" in lsf.out(f"bhist -l '{large}[2-3]'")


def test_bkill_takes_the_latest_that_fits_or_with_0_all(lsf):
    first, second, other = (lsf.submit(f"-J {name} sleep 600") for name in ("double", "double", "other"))
    assert lsf.out("bkill -J double") == f"Job <{second}> is being terminated\n"
    lsf.reaches(second, "EXIT")
    assert lsf.refused(f"bkill {second}") == f"Job <{second}>: Job has already finished"
    assert lsf.refused("bkill 999999") == "Job <999999>: No matching job found"
    assert lsf.refused(f"bkill {first} double") == "double: Illegal job ID."
    assert re.findall(r"\d+", lsf.out("bkill 0")) == [first, other]
    lsf.reaches("")
    assert lsf.refused("bkill 0") == "No unfinished job found"


def test_signals_reach_a_job_and_bhist_tells_of_its_pauses(lsf):
    job = lsf.submit(input="trap 'echo got >> heard' USR1; echo > ready; while :; do sleep 0.05; done")
    lsf.site.lines("ready")
    assert lsf.out(f"bkill -s USR1 {job}") == f"Job <{job}> is being signaled\n"
    assert lsf.site.lines("heard") == ["got"]
    assert (lsf.out(f"bstop {job}"), lsf.stats(job)) == (f"Job <{job}> is being stopped\n", ["USUSP"])
    assert (lsf.out("bresume 0"), lsf.stats(job)) == (f"Job <{job}> is being resumed\n", ["RUN"])
    assert lsf.out("bhist").splitlines()[2].split()[0] == job
    lsf.out(f"bkill -s 9 {job}; bwait -w 'ended({job})'")
    events = re.findall(r"(?m)^\w{3} \w{3} .{11}: (\w+)", lsf.out(f"bhist -l {job}"))
    assert events == ["Submitted", "Dispatched", "Suspended", "Running", "Exited", "Completed"]
    assert lsf.refused("bhist") == "No matching job found"


def test_bpeek_shows_the_latest_of_a_name_and_follows_it_to_its_end(lsf):
    lsf.submit("-J peeked 'echo old; sleep 600'")
    job = lsf.submit(f"-H -J peeked -e errors {TWO_HOSTS}", input=f"echo new; echo bad >&2; {gate('go')}; echo last")
    assert lsf.refused(f"bpeek {job}") == f"Job <{job}> : Not yet started."
    lsf.out(f"bresume {job}")
    lsf.site.lines("errors")
    until(lambda: lsf.out("bpeek -J peeked") == "<< output from stdout >>\nnew\n\n<< output from stderr >>\nbad\n")
    followed = lsf.out('bpeek -f | while read -r line; do echo $line; [ "$line" != bad ] || touch go; done')
    assert followed == "<< output from stdout >>\nnew\nbad\nlast\n"


def test_bmod_changes_a_job(lsf):
    job = lsf.submit("-H true")
    assert lsf.out(f"bmod -J renamed -q short -W 20 {job}") == f"Parameters of job <{job}> are being changed\n"
    assert lsf.out(f"bjobs -noheader -o 'name queue runtimelimit' {job}") == "renamed short 20.0\n"
    assert lsf.refused(f"bmod -q nowhere {job}").endswith(" Job not modified.")


def test_bwait_returns_once_its_condition_holds_or_never_can(lsf):
    good, bad, idle = lsf.submit("-J awaited", input=gate("go")), lsf.submit("exit 3"), lsf.submit("-H true")
    lsf.out(f"bwait -w 'started(awaited) && (done({idle}) || exit({bad}, > 2))'")
    lsf.out(f"(sleep 0.5; touch go) & bwait -t 1 -w 'done(await*)' && [ -e go ] && bwait -w {good}")
    never = lsf.run(f"bwait -w 'done({bad})'")
    assert (never.returncode, never.stderr) == (2, f"done({bad}): Wait condition is never satisfied\n")


def test_queues_and_hosts_count_slots(lsf):
    lsf.reaches(lsf.submit("-n 8 -m a sleep 600"), "RUN")
    lsf.submit("-n 3 -m a true")
    assert lsf.out("bqueues normal").splitlines() == [
        "QUEUE_NAME      PRIO STATUS          MAX JL/U JL/P JL/H NJOBS  PEND   RUN  SUSP",
        "normal           1   Open:Active       -    -    -    -    11     3     8     0",
    ]
    assert lsf.out("bhosts").splitlines() == [
        "HOST_NAME          STATUS       JL/U    MAX  NJOBS    RUN  SSUSP  USUSP    RSV",
        "a                  closed          -      8      8      8      0      0      0",
        "b                  ok              -      8      0      0      0      0      0",
    ]
    assert json.loads(lsf.out("bhosts -o 'HOST_NAME STATUS' -json a"))["RECORDS"][0]["STATUS"] == "closed_Full"
    assert "MAXIMUM LIMITS:\n RUNLIMIT\n 60.0 min" in lsf.out("bqueues -l short")
    assert "HOST  b" in lsf.out("bhosts -l")
    assert lsf.out("lshosts").splitlines()[1].split()[4:6] == ["8", "64G"]
    assert "My cluster name is corral\n" in lsf.out("lsid")


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() - {"bsub", "bmod", "blaunch"}))
def test_an_unknown_option_is_refused_by_name(lsf, name):
    assert "-Zz" in lsf.refused(f"{name} -Zz")
    assert lsf.run(f"{name} -h").stderr.startswith(f"Usage: {name}")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("bjobs -q nowhere", "nowhere: No such queue"),
        ("bjobs -m nowhere", "nowhere: Bad host name"),
        ("bjobs -u", "requires an argument"),
        ("bjobs -o colour", "<colour> in the format string"),
        ("bjobs -o id:wide", "needs a width"),
        ("bjobs -o ''", "names no field"),
        ("bjobs -json", "needs -o"),
        ("bjobs \N{EN DASH}a", "long dash"),
        ("bjobs '1[2-x]'", "Illegal job ID"),
        ("bjobs '1[1-5:0]'", "Illegal job ID"),
        ("bjobs '1[99999999999999999999]'", "not found"),
        ("bjobs 999999999999999", "not found"),
        ("bkill", "must be specified"),
        ("bkill ''", "Illegal job ID"),
        ("bkill '0[1]'", "No matching job"),
        ("bkill -s NOISE 1", "Illegal signal value"),
        ("bpeek -J nobody", "not found"),
        ("bmod 1", "needs options"),
        ("bwait", "needs -w"),
        ("bwait -w 'done('", "where a job belongs"),
        ("bwait -w 'done(nobody)'", "No matching job"),
        ("bwait -w 1 -t 0", "number of minutes"),
        ("bhosts nowhere", "Bad host name"),
        ("badmin hclose a", "only `badmin showconf mbd`"),
        ("blaunch true", "only inside a job"),
    ],
)
def test_bad_input_gets_a_message(lsf, line, message):
    assert message in lsf.refused(line)


def test_satori_holds_the_fifth_waiting_job_until_its_turn_and_refuses_the_101st(make_site):
    lsf = Lsf(site := make_site(SATORI))
    site.reaches(lsf.submit("-x", input=gate("go")), "running")
    waiting = [lsf.submit("-x sleep 600") for _ in range(5)]
    assert [site.client.job(job).state for job in waiting] == ["pending"] * 4 + ["held"]
    assert lsf.stats(waiting[4]) == ["PEND"]
    assert re.search(r"\n .* 4 .*;\n", lsf.out(f"bjobs -p {waiting[4]}"))
    lsf.submit("-J 'rest[1-94]' true")
    assert re.search(r"100.* Job not submitted\.", lsf.refused("bsub true"))
    site.write("go")
    site.reaches(waiting[4], "pending")


@pytest.mark.parametrize("remote", [False, True])
def test_clients_learn_the_sites_memory_settings(make_site, tmp_path, remote):
    lsf = Lsf(site := make_site(CLUSTER + "lsf: {memory_unit: GB, memory_per: slot}\n"))
    env = through_url(site) | {"CORRAL_HOME": str(tmp_path / "laptop home")} if remote else site.env
    settings = lsf.out('eval "$(corral lsf env)"; cat "$LSF_ENVDIR/lsf.conf"', env=env).splitlines()
    assert {"LSF_UNIT_FOR_LIMITS=GB", "LSB_JOB_MEMLIMIT=N", "RESOURCE_RESERVE_PER_TASK=Y"} <= set(settings)
    for line in ("badmin showconf mbd", "lsadmin showconf lim"):
        assert "\tLSF_UNIT_FOR_LIMITS = GB\n" in lsf.out(line, env=env)
    assert "\tRESOURCE_RESERVE_PER_TASK = Y\n" in lsf.out("bparams -a", env=env)


def test_a_machine_with_the_real_lsf_keeps_its_commands(lsf):
    (real := lsf.site.folder / "bjobs").write_text('#!/bin/sh\necho real "$@"; exit 9\n')
    real.chmod(0o755)
    for setting in (f"CORRAL_LSF=real PATH=$PATH:{BIN}:$PWD", "LSF_BINDIR=$PWD"):
        done = lsf.run(f"{setting} bjobs -W")
        assert (done.returncode, done.stdout) == (9, "real -W\n")
    assert lsf.run("LSF_BINDIR=$PWD CORRAL_LSF=corral bjobs").stderr == "No unfinished job found\n"
    assert "no bjobs but Corral's" in lsf.refused("CORRAL_LSF=real bjobs")


@pytest.mark.parametrize("words", [["bsub", "true"], ["bjobs", "-a"]])
def test_the_frequent_commands_load_no_heavy_module(site, words):
    command = [sys.executable, "-X", "importtime", BIN / words[0], *words[1:]]
    report = subprocess.run(command, env=site.env, cwd=site.folder, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in report.partition(" corral\n")[2].splitlines()}
    assert "corral.client" in loaded
    assert not loaded & {"typing", "dataclasses", "argparse", "subprocess", "threading", "corral.model"}
