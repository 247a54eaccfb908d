"""Jobs of several tasks: what each is given, and how they find each other."""

import json
import sys
from contextlib import suppress

import psutil

from tests.harness import gate

PRINT_ENV = f"{sys.executable} -c 'import json, os; print(json.dumps(dict(os.environ)))'"
OPENPAI = """
protocolVersion: 2
name: two_roles
type: job
prerequisites: [{name: image, type: dockerimage, uri: "registry.example.org:5000/lab/image"}]
secrets: {token: hunter2-of-this-test}
taskRoles:
"""


def role(name, *commands, instances=1, gpu=0, **more):
    resources = {"cpu": 1, "memoryMB": 64, "gpu": gpu, "ports": {"sync": 2}}
    fields = {"instances": instances, "dockerImage": "image", "resourcePerInstance": resources, "commands": commands}
    return f"  {name}: {json.dumps(fields | more)}\n"


def environments(printed):
    return {
        label.strip("[]"): json.loads(text) for label, text in (line.split(" ", 1) for line in printed.splitlines())
    }


def test_each_task_learns_its_rank_its_gpus_and_its_peers(site):
    file = site.write(
        "job.yaml",
        json.dumps(
            {
                "roles": {
                    "chief": {"run": PRINT_ENV, "ports": {"web": 1}},
                    "worker": {"run": PRINT_ENV, "replicas": 2, "gpus": 3},
                }
            }
        ),
    )
    found = environments(site.out("run", file, env=site.env | {"CUDA_VISIBLE_DEVICES": "7", "MASTER_PORT": "1"}))
    tasks = [found[label] for label in ("chief.0", "worker.0", "worker.1")]

    def each(name):
        return [env[name] for env in tasks]

    assert each("RANK") == each("PET_NODE_RANK") == ["0", "1", "2"]
    assert each("WORLD_SIZE") == each("PET_NNODES") == ["3"] * 3
    assert (each("CORRAL_ROLE"), each("CORRAL_INDEX")) == (["chief", "worker", "worker"], ["0", "0", "1"])
    assert (each("CUDA_VISIBLE_DEVICES"), each("PET_NPROC_PER_NODE")) == (["", "0,1,2", "4,5,6"], ["1", "3", "3"])
    assert each("CORRAL_PEERS") == [",".join(f"127.0.0.1:{port}" for port in each("CORRAL_PORT"))] * 3
    assert each("CORRAL_PEER_chief_0_PORT_web") == [tasks[0]["CORRAL_PORT_web"]] * 3
    assert len({*each("MASTER_PORT"), *each("CORRAL_PORT"), "1"}) == 5


def test_no_gpu_or_port_is_given_to_two_tasks(site):
    file = site.write("job.yaml", "replicas: 2\ngpus: 1\nports: {x: 20}\nrun: sleep 60")
    jobs = site.out("submit", *[file] * 5).split()
    tasks = [task for job in jobs[:4] for task in site.reaches(job, "running").tasks]
    assert sorted(gpu for task in tasks for gpu in task.gpus) == list(range(8))
    assert len({port for task in tasks for port in (task.port, *task.ports["x"])}) == 8 * 21
    assert [(node["free_gpus"], len(node["jobs"])) for node in site.json("node")] == [(0, 2), (0, 2)]
    freed = [task.gpus for task in site.client.job(site.client.stop(jobs[1])).tasks]
    assert [task.gpus for task in site.reaches(jobs[4], "running").tasks] == freed


def test_a_gang_starts_whole_or_not_at_all_and_says_why_it_waits(site):
    site.submit(gate("go"), "--gpus", "1")
    gang = site.submit("echo ran >> ran", "--gpus", "4", "--replicas", "2")
    waiting = site.json("show", gang)
    assert (waiting["state"], [task["node"] for task in waiting["tasks"]]) == ("pending", [None, None])
    assert "8 GPUs" in waiting["reason"]["message"]
    assert not (site.folder / "ran").exists()
    site.write("go")
    site.out("wait", gang)
    assert site.lines("ran") == ["ran", "ran"]


def test_one_failed_task_ends_its_peers(site):
    job = site.submit('[ "$RANK" = 1 ] && exit 9; sleep 600', "--replicas", "3")
    assert site.run("wait", job).returncode == 9
    shown = site.json("show", job)
    assert [task["state"] for task in shown["tasks"]] == ["stopped", "failed", "stopped"]
    assert shown["diagnosis"]["message"] == "Task main.1 exited with 9."


def test_an_openpai_job_gets_its_variables_also_for_roles_with_underscores(site):
    roles = role("ps_server", PRINT_ENV, "touch up", "sleep 600") + role("worker", gate("up"), PRINT_ENV, instances=2)
    found = environments(site.out("run", "--no-image", site.write("job.yaml", OPENPAI + roles)))
    server, worker = found["ps_server.0"], found["worker.1"]
    assert worker["PAI_JOB_NAME"] == f"{site.json('ls')[-1]['user']}~two_roles"
    assert (worker["PAI_CURRENT_TASK_ROLE_CURRENT_TASK_INDEX"], worker["PAI_WORK_DIR"]) == ("1", str(site.folder))
    assert worker["PAI_ps_server_0_sync_PORT"] == server["PAI_CONTAINER_HOST_sync_PORT_LIST"]
    assert worker["PAI_TASK_ROLE_ps_server_HOST_LIST"] == f"127.0.0.1:{server['PAI_CONTAINER_HOST_PORT']}"


def test_openpai_commands_share_one_strict_shell(site):
    commands = [
        "mkdir in # a comment",
        "cd in",
        "sleep 0 &",
        "if true; then\n  basename $PWD\nfi",
        "false | cat",
        "echo no",
    ]
    done = site.run("run", "--no-image", site.write("job.yaml", OPENPAI + role("main", *commands)))
    assert (done.returncode, done.stdout) == (1, "in\n")


def test_tasks_outside_a_gang_start_as_room_appears_and_restart_alone(site):
    once = "[ $PAI_TASK_INDEX != 1 ] || [ -e failed ] || { touch failed; exit 3; }"
    text = OPENPAI + role("main", "echo $PAI_TASK_INDEX >> runs", once, instances=5, gpu=4, taskRetryCount=1)
    job = site.out("submit", "--no-image", site.write("job.yaml", text + "extras: {gangAllocation: false}")).strip()
    site.out("wait", job)
    assert sorted(site.lines("runs")) == ["0", "1", "1", "2", "3", "4"]
    assert [task["restarts"] for task in site.json("show", job)["tasks"]] == [0, 1, 0, 0, 0]
    assert site.out("show", job).count("restarted") == 1
    assert "\nTask main.1 was restarted once. Its previous run's end: user error.\n" in site.out("show", job)


def test_a_secret_reaches_the_task_and_shows_nowhere_else(site):
    text = OPENPAI + role("main", "echo <% $secrets.token %> > got", "sleep 600")
    job = site.out("submit", "--no-image", site.write("job.yaml", text)).strip()
    (secret,) = site.lines("got")
    assert secret == "hunter2-of-this-test"
    views = [site.out(*words) for words in (["show", job], ["show", job, "--json"], ["ls", "--json"], ["logs", job])]
    views += [site.out("check", "--json", "job.yaml"), (site.home / "server.log").read_text()]
    views += [path.read_text() for path in site.home.glob("tasks/*") if path.is_file()]
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            views += process.cmdline() if process.cwd() == str(site.folder) else []
    assert not [view for view in views if secret in view]
    assert site.home.stat().st_mode & 0o077 == 0
