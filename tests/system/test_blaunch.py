import pytest

from tests.harness import CLUSTER, alive, gate, until
from tests.lsf import Lsf

TWO_HOSTS = '-n 4 -R "span[ptile=2]" -gpu num=2'
HOSTS = "read -r first _ second _ <<< $LSB_MCPU_HOSTS\n"


def script(text):
    return f"#!/bin/bash\n{HOSTS}{text}\n"


@pytest.fixture(params=["", "export CORRAL_PEER_CLAIMS=none=none\n"], ids=["supervisor", "server"])
def launch(site, request):
    return lambda text: Lsf(site).output_of(TWO_HOSTS, script(request.param + text)).splitlines()


def test_without_a_host_each_slot_gets_the_callers_folder_and_its_hosts_own_gpus(launch):
    line = "echo $LSF_PM_TASKID $RANK $PET_NODE_RANK $CUDA_VISIBLE_DEVICES $MINE ${PWD##*/}"
    printed = launch(f"mkdir sub; cd sub; export MINE=kept CUDA_VISIBLE_DEVICES=9; blaunch '{line}'")
    assert sorted(printed) == ["1 0 0 0,1 kept sub", "2 0 0 0,1 kept sub", "3 1 1 4,5 kept sub", "4 1 1 4,5 kept sub"]


def test_hosts_are_named_as_for_rsh_or_in_a_list_or_a_file(launch):
    printed = launch(
        """
        blaunch $second echo one '$RANK'
        RANK=7 blaunch -x $second -n -l me sh -c 'echo two $RANK'
        blaunch -z "$second $second" -no-shell echo three '$RANK'
        blaunch -u $LSB_DJOB_HOSTFILE echo | wc -l
        echo passed | blaunch $second cat
        echo withheld | blaunch -n $second cat
        blaunch -z $first $second 'exit $((RANK * 5))'; echo code $?
        """
    )
    assert printed == ["one 1", "two 7", "three $RANK", "three $RANK", "4", "passed", "code 5"]


def test_bad_arguments_start_nothing(site):
    lines = [
        "elsewhere touch x",
        "-z 'a elsewhere' touch x",
        "-Z touch x",
        "-u none touch x",
        "-z '' touch x",
        "-z",
        "",
    ]
    printed = Lsf(site).output_of(TWO_HOSTS, "".join(f"blaunch {line}; echo $?\n" for line in lines)).splitlines()
    assert printed.count("255") == len(lines) == sum(line.startswith("blaunch") for line in printed)
    assert not (site.folder / "x").exists()


def test_it_works_in_a_job_on_one_host(site):
    assert Lsf(site).output_of("-n 3 -R 'span[hosts=1]'", "blaunch echo here") == "here\n" * 3


def test_it_needs_no_server_and_no_short_path(make_site, tmp_path):
    site = make_site(root=tmp_path / ("deep" * 30))
    text = f"blaunch $second 'echo > began; {gate('go')}' && blaunch $second 'echo $RANK > again'"
    job = Lsf(site).submit(TWO_HOSTS, input=script(text))
    site.lines("began")
    site.kill_server()
    site.write("go")
    assert site.lines("again") == ["1"]
    assert site.client.wait(job, 60).state == "succeeded"


def test_what_it_started_ends_with_it(site):
    text = f"blaunch $second 'echo $$ > pid; exec sleep 600' & {gate('go')}; kill -9 $!; sleep 600"
    Lsf(site).submit(TWO_HOSTS, input=script(text))
    (pid,) = site.lines("pid")
    site.write("go")
    until(lambda: not alive(pid))


@pytest.mark.parametrize("ending", ["bkill $LSB_JOBID", "kill $!"])
def test_what_it_started_can_save_its_work_when_it_is_told_to_end(make_site, ending):
    site = make_site(CLUSTER.replace("stop_grace: 1s", "stop_grace: 30s"))
    site.write("work", "trap 'sleep 0.2; echo saved; exit' TERM; touch began; while :; do sleep 0.05; done")
    text = f"blaunch $second sh work & {gate('began')}; {ending}; wait"
    site.client.wait(job := Lsf(site).submit(TWO_HOSTS, input=script(text)), 60)
    assert "saved\n" in site.out("logs", job)
