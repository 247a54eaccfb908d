"""What a kubectl user types. The jobs run without their images, so no container engine is needed."""

import base64
import json
import os
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from ruamel.yaml import YAML

from tests.harness import gate, until

PRIVATE = "xyzzy"


def head(kind, name, version="v1", **metadata):
    return {"apiVersion": version, "kind": kind, "metadata": ({"name": name} if name else {}) | metadata}


def pod_spec(script, policy="Never", gpus=0):
    resources = {"limits": {"cpu": "100m"} | ({"nvidia.com/gpu": gpus} if gpus else {})}
    container = {"name": "main", "image": "busybox", "command": ["sh", "-c", script], "resources": resources}
    return {"restartPolicy": policy, "containers": [container]}


def job(name, script="true", spec=(), gpus=0, **metadata):
    template = {"spec": pod_spec(script, gpus=gpus)}
    return head("Job", name, "batch/v1", **metadata) | {"spec": {"backoffLimit": 0, "template": template, **dict(spec)}}


def pod(name, script="sleep 600", **metadata):
    return head("Pod", name, **metadata) | {"spec": pod_spec(script)}


def deployment(name, script):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec(script, "Always")}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return head("Deployment", name, "apps/v1") | {"spec": spec}


def claim(name):
    spec = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    return head("PersistentVolumeClaim", name) | {"spec": spec}


def secret(name, value=PRIVATE):
    return head("Secret", name) | {"stringData": {"key": value}}


def config(name, value="1"):
    return head("ConfigMap", name) | {"data": {"key": value}}


def text(*objects):
    return "\n---\n".join(map(json.dumps, objects))


def apply(site, *objects, verb="apply", flags=()):
    return site.out(verb, "--no-image", "-f", "-", *flags, input=text(*objects)).splitlines()


def refusal(site, *objects, verb="apply", flags=()):
    return site.refused(verb, "--no-image", "-f", "-", *flags, input=text(*objects))


def rows(site, *words):
    return [re.split(r" {3,}", line) for line in site.out("get", *words).splitlines()]


def found(site, *words, **scope):
    return site.client.objects(*words, **scope).objects


def status(site, *words, **scope):
    return [one.columns["STATUS"] for one in found(site, *words, **scope)]


@pytest.fixture
def name(site):
    """A claim of that name goes afterwards, since all users of the shared site would see its volume."""
    yield (fresh := f"x{os.urandom(4).hex()}")
    site.client.delete_objects("pvc", fresh, ignore_missing=True)


def test_applying_twice_changes_nothing_and_a_change_does_what_its_kind_allows(site, name):
    objects = [claim(name), secret(name), config(name), job(name), deployment(name, "sleep 600")]
    titles = [
        f"{kind}/{name}" for kind in ("persistentvolumeclaim", "secret", "configmap", "job.batch", "deployment.apps")
    ]
    assert apply(site, *objects, flags=["--dry-run=client"]) == [f"{title} created (dry run)" for title in titles]
    assert apply(site, *objects) == [f"{title} created" for title in titles]
    assert apply(site, *objects) == [f"{title} unchanged" for title in titles]
    assert refusal(site, *objects, verb="create").count("already exists") == 5
    assert f"corral delete job {name}" in refusal(site, config(name, "2"), job(name, "false"))
    (old,) = found(site, "deploy", name)
    changed = apply(site, secret(name, "new"), config(name, "2"), deployment(name, "sleep 601"))
    assert [line.split()[1] for line in changed] == ["configured"] * 3
    site.reaches(old.job, "stopped")
    assert [one.job for one in found(site, "deploy", name)] == [old.job + 1]


def test_a_changed_deployment_starts_once_all_before_it_have_ended(site, name):
    def act(script):
        return site.client.apply(text=text(deployment(name, script)), no_image=True).objects[0].job

    first = act(f"trap '' TERM; echo up; {gate(site.folder / 'go')}")
    until(lambda: b"".join(site.client.logs(first)))
    act("sleep 600")
    last = act("sleep 601")
    site.write("go")
    site.reaches(last, "running")
    assert site.client.job(last).started_at >= site.reaches(first, "stopped").ended_at


def test_a_deployment_stays_its_owners_and_its_yaml_can_be_applied(site, name):
    ada = site.person()
    apply(ada, deployment(name, "sleep 600"))
    assert f"belongs to {ada.name}" in refusal(site, deployment(name, "sleep 601"))
    ada.out("apply", "--no-image", "-f", "-", input=ada.out("get", "deploy", name, "-o", "yaml"))
    assert [one.user for one in found(site, "deploy", name)] == [ada.name]


def test_what_get_prints_is_unchanged_until_it_is_edited(site, name):
    indexed = job(name, "sleep 600", {"completions": 2, "completionMode": "Indexed"}, annotations={"a": "b"})
    made = [indexed, pod(f"{name}-p"), deployment(f"{name}-d", "sleep 600"), claim(name), config(name)]
    made.append(secret(name, "plugh"))
    apply(site, *made)
    printed = site.out("get", "-f", "-", "-o", "yaml", input=text(*made))
    assert "completionMode: Indexed" in printed
    assert site.out("apply", "--no-image", "-f", "-", input=printed).count(" unchanged\n") == len(made)
    edited = printed.replace("sleep 600", "sleep 601")
    assert site.refused("apply", "--no-image", "-f", "-", input=edited).count("immutable") == 2


def test_a_change_of_suspend_alone_resumes_or_suspends_a_job(site, name):
    def act(suspend):
        manifest = text(secret(name, "plugh"), job(name, "sleep 600", {"suspend": suspend}))
        return site.client.apply(text=manifest, no_image=True).objects[1]

    number = act(True).job
    assert "immutable" in refusal(site, job(name, "sleep 601", {"suspend": False}))
    for suspend, state in [(False, "running"), (True, "suspended"), (False, "running")]:
        assert [act(suspend).action for _ in range(2)] == ["configured", "unchanged"]
        site.reaches(number, state)
    source = site.client.source(number).text
    assert "sleep 600" in source
    assert "plugh" not in source


def test_applying_what_is_another_users_says_whose_it_is(site, name):
    ada, manifest = site.person(), text(config(name), claim(name))
    assert not any("belongs to" in one for _ in range(2) for one in ada.client.apply(text=manifest).warnings)
    assert site.person().run("apply", "-f", "-", input=manifest).stderr.count(f"belongs to {ada.name}") == 2


def test_racing_and_repeated_calls_make_each_object_once(site, name):
    def act(manifest, **options):
        return site.client.apply(text=manifest, no_image=True, **options).objects

    with ThreadPoolExecutor(6) as pool:
        steps = [step for call in pool.map(act, [text(claim(name), job(name))] * 6) for step in call]
    assert sorted(step.action for step in steps) == ["created"] * 2 + ["unchanged"] * 10
    generated = text(config(name), job(None, generateName=f"{name}-"))
    first = act(generated, create=True, idempotency_key=name)
    site.kill_server()
    assert act(generated, create=True, idempotency_key=name) == first
    assert re.fullmatch(rf"{name}-[a-z0-9]{{5}}", first[1].name)
    assert [step.action for step in act(text(claim(name), job(name)))] == ["unchanged"] * 2
    assert "corral create" in refusal(site, job(None, generateName="a-"))


def test_a_folder_is_checked_whole_before_anything_is_made(site, name):
    (site.folder / "all/inner").mkdir(parents=True)
    site.write("all/notes.txt", "{")
    assert "add -R" in site.refused("apply", "-f", "all")
    site.write("all/a.yaml", text(config(name)))
    site.write("all/inner/b.yml", text(job(name, gpus=99)))
    assert site.refused("apply", "-Rf", "all", "--no-image").startswith(f"all/inner/b.yml: job.batch/{name}: ")
    assert found(site, "cm", name) == []
    assert site.out("apply", "-f", "all") == f"configmap/{name} created\n"
    assert "Leave out one" in refusal(site, job(name, namespace="normal"), flags=["-n", "short"])
    assert "also in all/a.yaml" in site.refused("apply", "-f", "all", "-f", "-", input=text(config(name)))
    assert "corral submit" in site.refused("apply", "-f", site.write("native.yaml", "run: x"))
    assert "corral apply" in site.refused("submit", "--no-image", "-", input=text(secret(name), job(name)))


def test_a_deleted_or_expired_job_frees_its_name_and_keeps_its_logs(site, name):
    site.write("job.yaml", text(job(name, "echo first; sleep 600", namespace="short")))
    site.out("apply", "--no-image", "-f", "job.yaml")
    (first,) = found(site, "job", name)
    until(lambda: b"".join(site.client.logs(f"{name}-{first.job}")))
    assert site.out("delete", "-f", "job.yaml") == f'job.batch "{name}" deleted from short namespace\n'
    assert site.client.job(first.job).state == "stopped"
    assert site.refused("get", "job", name, "-n", "short") == f'jobs.batch "{name}" not found in namespace short.'
    assert site.out("delete", "--ignore-not-found", "job", name, "--wait=false") == ""
    apply(site, job(name, f"echo second; {gate(site.folder / 'go')}", {"ttlSecondsAfterFinished": 0}))
    until(lambda: b"".join(site.client.logs(name)) == b"second\n")
    site.write("go")
    until(lambda: not found(site, "job", name))
    assert site.out("logs", f"{name}-{first.job}") == "first\n"
    assert apply(site, job(name)) == [f"job.batch/{name} created"]


def test_a_job_of_any_format_has_pods_whose_names_pick_their_tasks(site, name):
    script = "echo task $CORRAL_INDEX; sleep 600"
    number = site.submit(script, "--name", name, "--replicas", "2", "--queue", "short")
    second = f"{name}-{number}-1"
    until(lambda: status(site, "pods", selector=f"job-name={name}") == ["Running"] * 2)
    listing = rows(site, "po", "-n", "short", "-l", f"job-name in ({name})")
    assert listing[0] == ["NAME", "READY", "STATUS", "RESTARTS", "AGE"]
    assert listing[2][:4] == [second, "1/1", "Running", "0"]
    assert rows(site, f"jobs.batch/{name}")[1][:3] == [name, "Running", "0/2"]
    assert site.out("get", "job,pods", "-A", "-oname").count(name) == 3
    assert YAML().load(site.out("get", "pod", second, "-o", "yaml"))["status"]["phase"] == "Running"
    until(lambda: b"".join(site.client.logs(second)))
    assert site.out("logs", "-n", "short", "--tail=-1", f"pod/{second}") == "task 1\n"
    assert site.out("exec", second, "printenv", "CORRAL_INDEX") == "1\n"
    assert site.out("exec", "-i", "-n", "short", f"job/{name}", "--", "printenv", "CORRAL_INDEX", input="") == "0\n"
    site.out("cp", site.write("here", "data"), f"short/{second}:there")
    site.out("cp", f"short/{second}:there", "back")
    assert (site.folder / "back").read_text() == "data"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        forwarding = site.spawn("port-forward", second, f":{listener.getsockname()[1]}")
        port = re.fullmatch(r"Forwarding from 127.0.0.1:(\d+) -> \d+\n", forwarding.stdout.readline())[1]
        with socket.create_connection(("127.0.0.1", int(port))) as near, listener.accept()[0] as far:
            far.sendall(b"hi")
            assert near.recv(2) == b"hi"
    assert "no job" in site.refused("logs", "-n", "normal", second)
    assert "no container" in site.refused("logs", "-c", "other", second)
    assert re.search("no queue '5'.*--tail", site.refused("logs", second, "-n", "5"))
    assert "put -- before" in site.refused("exec", second, "echo", "-n", "hi")
    assert "put -- before" in site.refused("exec", second, "sh", "-c", "echo old")
    assert site.out("-n", "short", "exec", second, "--", "echo", "-n", "hi") == "hi"
    assert second in site.out("--namespace=short", "get", "pods")
    assert f"corral delete job {number}" in site.refused("delete", "pod", second)


def test_jobs_that_share_a_name_are_told_apart_and_not_deleted_together(site, name):
    numbers = [site.client.submit(["true"], name=name).id for _ in range(2)]
    assert [one.name for one in found(site, "jobs", name)] == [f"{name}-{number}" for number in numbers]
    assert "fits several" in site.refused("delete", "job", name)
    site.out("delete", f"job/{name}-{numbers[0]}")
    assert [(one.name, one.job) for one in found(site, "jobs", name)] == [(name, numbers[1])]
    array = site.client.wait(site.client.submit(["printenv", "CORRAL_ARRAY_INDEX"], name=name, array="4-5"))
    assert found(site, "job", array.ref)[0].columns["COMPLETIONS"] == "2/2"
    assert b"".join(site.client.logs(found(site, "pod", f"{name}-{array.id}-5")[0].name)) == b"5\n"


def test_describe_says_why_a_pod_waits_and_why_it_failed(site, name):
    site.reaches(site.client.submit(["sleep", "600"], gpus=4, replicas=2), "running")
    apply(site, job(name, "echo ModuleNotFoundError: No module named \\'torch\\'; exit 3", gpus=1))
    (waiting,) = found(site, "pods", selector=f"job-name={name}")
    watcher = site.spawn("get", "pods", waiting.name, "-w", "--no-headers")
    assert "Pending" in watcher.stdout.readline()
    assert re.search(r"FailedScheduling .*GPU", site.out("describe", "pod", waiting.name))
    site.client.stop(waiting.job - 1)
    assert any("Error" in line for line in watcher.stdout)
    assert re.search(r"Exit Code: +3\n(.*\n)*Diagnosis: .*torch", site.out("describe", "pods", waiting.name))


def test_previous_gives_the_run_before(site, name):
    script = "if [ $CORRAL_ATTEMPT = 1 ]; then echo old; exit 1; fi; echo new"
    retried = site.client.wait(site.client.submit(["sh", "-c", script], name=name, retries=1))
    assert [site.out("logs", *flags, f"{name}-{retried.id}") for flags in ([], ["-p"])] == ["new\n", "old\n"]
    assert "no previous run" in site.refused("logs", "-p", site.client.wait(site.client.submit(["true"])).ref)


def test_what_is_one_users_is_neither_shown_to_another_nor_theirs_to_change(site, name):
    ada, bob = site.person(), site.person()
    apply(ada, secret(name), config(name), pod(name, f"sleep 600 # {PRIVATE}"))
    encoded = base64.b64encode(PRIVATE.encode()).decode()
    assert json.loads(ada.out("get", "secret", name, "-o", "json"))["data"] == {"key": encoded}
    for other, detail in [(bob, "manifest"), (bob, "description"), (site, "manifest"), (site, "description")]:
        shown = str(found(other, "secrets" if other is site else "all,secrets,cm", detail=detail))
        assert name in shown
        assert PRIVATE not in shown
        assert encoded not in shown
    for other, kind in [(site, "secret"), (bob, "pod")]:
        assert "corral/seal" not in other.out("get", kind, name, "-o", "json")
    assert apply(bob, secret(name, "own"), config(name)) == [f"secret/{name} created", f"configmap/{name} unchanged"]
    assert refusal(bob, config(name, "2"), pod(name)).count(f"belongs to {ada.name}") == 2
    assert bob.refused("delete", "cm,pod", name).count(f"belongs to {ada.name}") == 2
    assert [one.user for one in bob.client.delete_objects("cm,pods,secrets", all=True).objects] == [bob.name]
    assert len(site.client.delete_objects("cm,pods,secrets", name).objects) == 3
    assert any(f"configmap/{name} of {ada.name}" in deed.text for deed in site.client.audit())


def test_a_claim_is_its_queues_and_its_files_outlast_it(site, name):
    ada, bob = site.person(), site.person()
    site.out("queue", "create", name, "--members", ada.name)
    assert "no member" in refusal(bob, claim("data"), flags=["-n", name])
    assert "no member" in bob.refused("get", "pvc", "-n", name)
    apply(ada, claim("data"), flags=["-n", name])
    volume = found(ada, "pvc", "data")[0].columns["VOLUME"]
    assert volume not in [one.name for one in bob.client.volumes()]
    site.out("queue", "set", name, "--members", f"{ada.name},{bob.name}")
    bob.client.write_file(f"{volume}:result", b"42")
    assert "belongs to" in bob.refused("delete", "pvc", "data", "-n", name, "--with-files")
    user = bob.client.submit(text="run: 'true'\nstart_held: true", volumes=[volume])
    assert f"Job {user.id} uses" in ada.refused("delete", "pvc", "data")
    bob.client.stop(user)
    apply(ada, config("settings"), flags=["-n", name])
    assert re.search(r"1 claim \(data\).*\n.*1 ConfigMap \(settings\)", site.refused("queue", "delete", name))
    site.out("delete", "configmap", "settings", "-n", name)
    assert "stay in the volume" in ada.run("delete", "pvc", "data").stderr
    assert f"1 kept volume ({volume})" in site.refused("queue", "delete", name)
    apply(bob, claim("data"), flags=["-n", name])
    assert bob.client.read_file(f"{volume}:result") == b"42"
    assert "first made by" in bob.refused("delete", "pvc", "data", "--with-files")
    site.out("delete", "pvc", "data", "-n", name, "--with-files")
    assert volume not in [one.name for one in site.client.volumes()]
    site.out("queue", "delete", name)


def test_the_number_and_the_size_of_secrets_are_limited(site):
    ada = site.person()
    assert "can have 200" in refusal(ada, *(secret(f"s{number}") for number in range(201)))
    assert found(ada, "secrets") == []


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["get"], "Name a kind"),
        (["-n", "short"], "command is missing"),
        (["get", "podz"], 'Did you mean "pod'),
        (["get", "events"], "corral describe pod"),
        (["get", "pods", "job/a"], "Write either"),
        (["get", "pods", "-n", "nope"], "no queue"),
        (["get", "pods", "-l", "a=b=c"], "not a selector"),
        (["describe", "pod", "a-" + "9" * 30 + "\udcff"], "not found"),
        (["delete", "pods"], "--all"),
        (["delete", "ns", "short"], "queue delete"),
        (["create", "secret", "generic", "x"], "manifest"),
    ],
)
def test_bad_input_gets_a_message(site, words, message):
    assert message in site.refused(*words)


def test_nodes_and_namespaces_are_listed(site):
    assert [row[:2] for row in rows(site, "nodes")] == [["NAME", "STATUS"], ["a", "Ready"], ["b", "Ready"]]
    assert site.out("get", "ns", "short", "-o", "name") == "namespace/short\n"
    assert found(site, "node/a", detail="manifest")[0].manifest["status"]["capacity"]["nvidia.com/gpu"] == "4"
