"""What a manifest's pod gets, in containers and without its image."""

import json
import os
import signal
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.containers import PASSWORD, USER
from tests.harness import until

BOX = "localhost/box"


def unique():
    return f"n{os.urandom(4).hex()}"


def sh(line, name="main", **more):
    return {"name": name, "image": BOX, "command": ["sh", "-ec", line], **more}


def at(name, path, **more):
    return {"name": name, "mountPath": path, **more}


def job(site, main, *init, **more):
    pod = {"restartPolicy": "Never", "containers": [main], "initContainers": list(init), **more}
    spec = {"backoffLimit": 0, "template": {"metadata": {"labels": {"team": "vision"}}, "spec": pod}}
    document = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": unique()}, "spec": spec}
    return site.write("job.yaml", json.dumps(document, indent=1))


def apply(site, **parts):
    """Each keyword is a kind. All get one name."""
    name = unique()
    documents = [{"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **rest} for kind, rest in parts.items()]
    site.out("apply", "-f", site.write("objects.yaml", "\n---\n".join(map(json.dumps, documents))))
    return name


def belongings(site):
    return apply(
        site,
        Secret={"stringData": {"token": "hush-hush"}},
        ConfigMap={"data": {"RATE": "0.1", "TEXT": "two\nlines"}},
        PersistentVolumeClaim={
            "spec": {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
        },
    )


def claim(name):
    return {"name": "claim", "persistentVolumeClaim": {"claimName": name}}


def tidy(site):
    until(lambda: not list((site.home / "scratch").iterdir()))


@pytest.fixture
def boxed(yard):
    yard.site.folder = Path(tempfile.mkdtemp(dir=yard.root))
    yard.hand_over(yard.site.folder)
    yield yard.site
    yard.site.stop_jobs()
    tidy(yard.site)
    assert yard.containers() == []


@pytest.fixture(params=["in containers", "without an image"])
def either(request):
    """A site, and the flags for it."""
    if request.param == "in containers":
        return request.getfixturevalue("boxed"), ()
    return request.getfixturevalue("site"), ("--no-image",)


def test_variables_come_from_text_objects_and_the_task_and_flags_beat_them(site):
    name = belongings(site)
    sources = {
        "TOKEN": {"secretKeyRef": {"name": name, "key": "token"}},
        "ABSENT": {"configMapKeyRef": {"name": "absent", "key": "x", "optional": True}},
        "POD": {"fieldRef": {"fieldPath": "metadata.name"}},
        "TEAM": {"fieldRef": {"fieldPath": "metadata.labels['team']"}},
        "MEBI": {"resourceFieldRef": {"resource": "limits.memory", "divisor": "1Mi"}},
        "CPUS": {"resourceFieldRef": {"resource": "limits.cpu"}},
    }
    env = [{"name": key, "valueFrom": source} for key, source in sources.items()]
    env += [{"name": "MODE", "value": "file"}, {"name": "BOTH", "value": "$(MODE)/$(C_RATE)/$$(MODE)"}]
    line = 'echo "$TOKEN ${ABSENT-unset} $TEAM $MEBI $CPUS $BOTH $0 $PWD"; [ "$POD" = "$HOSTNAME" ] && echo "$POD"'
    main = sh(line, args=["$(TEAM)"], env=env, envFrom=[{"prefix": "C_", "configMapRef": {"name": name}}])
    main |= {"workingDir": "/absent", "resources": {"requests": {"cpu": "1"}, "limits": {"memory": "1Gi", "cpu": "2"}}}
    said = site.out("run", "--no-image", "--env=MODE=flag", "--workdir=/usr", job(site, main)).splitlines()
    last = max(site.client.jobs(), key=lambda one: int(one.id))
    assert said == ["hush-hush unset vision 1024 2 flag/0.1/$(MODE) vision /usr", f"{last.name}-{last.id}"]


def test_init_containers_fill_the_shelves_in_turn(either):
    site, flags = either
    name = belongings(site)
    volumes = [
        claim(name),
        {"name": "work", "emptyDir": {}},
        {"name": "config", "configMap": {"name": name}},
        {"name": "secret", "secret": {"secretName": name, "defaultMode": 0o400}},
    ]
    first = sh("echo first; echo 1 >/a/note", "first", volumeMounts=[at("work", "/a")])
    second = sh("echo second; cat /b/note >/c/kept; echo 2 >>/b/note", "second")
    second["volumeMounts"] = [at("work", "/b"), at("claim", "/c", subPath="runs/one")]
    main = sh(
        "cat /work/note /work/data/runs/one/kept /etc/rate /keys/token; echo; stat -c %a /keys/token; pwd; "
        "touch /keys/x 2>/dev/null || [ -e /a ] || echo closed",
        workingDir="/work/new",
    )
    main["volumeMounts"] = [at("work", "/work"), at("claim", "/work/data"), at("secret", "/keys")]
    main["volumeMounts"] += [at("config", "/etc/rate", subPath="RATE")]
    said = site.out("run", *flags, job(site, main, first, second, volumes=volumes))
    assert said == "first\nsecond\n1\n2\n1\n0.1hush-hush\n400\n/work/new\nclosed\n"
    tidy(site)
    (volume,) = (one.name for one in site.client.volumes() if name in one.name)
    assert site.client.read_file(f"{volume}:runs/one/kept") == b"1\n"


def test_an_init_container_that_fails_is_named_and_can_be_entered_in_a_debug_hold(either):
    site, flags = either
    init = sh("echo clue >/work/note; exit 7", "fetch", volumeMounts=[at("work", "/work")])
    file = job(site, sh("echo never"), init, volumes=[{"name": "work", "emptyDir": {}}])
    site.reaches(number := site.out("submit", "--debug", *flags, file).strip(), "debugging")
    assert site.out("exec", number, "--", "cat", "/work/note") == "clue\n"
    site.client.stop(number)
    ended = site.reaches(number, "failed")
    assert (ended.exit_code, "never" in site.out("logs", number)) == (7, False)
    assert "init container fetch exited with 7" in ended.diagnosis.message


def test_a_stop_during_an_init_container_starts_nothing_more(either):
    site, flags = either
    init = sh("trap 'exit 0' TERM; echo waiting; sleep 600 & wait", "slow")
    number = site.out("submit", *flags, job(site, sh("echo never"), init)).strip()
    until(lambda: "waiting" in site.out("logs", number))
    site.client.stop(number)
    site.reaches(number, "stopped")
    assert "never" not in site.out("logs", number)


def test_a_supervisor_that_is_killed_during_an_init_container_leaves_nothing(boxed):
    init = sh("echo waiting; sleep 600", "slow", volumeMounts=[at("work", "/work")])
    file = job(boxed, sh("true"), init, volumes=[{"name": "work", "emptyDir": {}}])
    number = boxed.out("submit", "--platform-retries=0", file).strip()
    until(lambda: "waiting" in boxed.out("logs", number))
    (supervisor,) = (one for one in psutil.Process(boxed.server_pid()).children(True) if one.name() == "corral-task")
    supervisor.send_signal(signal.SIGKILL)
    assert boxed.reaches(number, "failed").diagnosis.code == "lost"


def test_the_time_limit_and_a_shelfs_size_hold_for_an_init_container(site):
    done = site.run("run", "--no-image", "--time=1s", job(site, sh("true"), sh("sleep 600", "slow")))
    assert "time limit" in done.stderr
    init = sh("head -c 3000000 /dev/zero >/work/x; sleep 600", "big", volumeMounts=[at("work", "/work")])
    file = job(site, sh("true"), init, volumes=[{"name": "work", "emptyDir": {"sizeLimit": "1Mi"}}])
    assert "the sizeLimit of an emptyDir" in site.run("run", "--no-image", "--disk=1Gi", file).stderr
    assert "its disk limit" in site.run("run", "--no-image", "--disk=1Mi", file).stderr


def test_a_sub_path_does_not_follow_a_link_out_of_its_volume(site):
    init = sh(f"ln -s {site.folder} /work/out", "plant", volumeMounts=[at("work", "/work")])
    main = sh("true", volumeMounts=[at("work", "/part", subPath="out/new")])
    done = site.run("run", "--no-image", job(site, main, init, volumes=[{"name": "work", "emptyDir": {}}]))
    assert 'the subPath "out/new" leads out of its volume' in done.stderr
    assert not (site.folder / "new").exists()


def test_the_images_entry_point_runs_where_no_command_is_stated(yard, boxed):
    changes = ['--change=ENTRYPOINT ["echo", "entry"]', '--change=CMD ["own"]']
    yard.podman("import", *changes, "image.tar", image := "localhost/entry")
    init = {"name": "first", "image": image}
    said = boxed.out("run", "--env=A=1", job(boxed, {"name": "main", "image": image, "args": ["$(A)"]}, init))
    assert said == "entry own\nentry 1\n"


def test_a_variable_may_have_a_name_that_no_shell_takes(boxed):
    main = {"name": "main", "image": BOX, "command": ["env"], "env": [{"name": "node.role", "value": "it's\nlong"}]}
    assert "\nnode.role=it's\nlong\n" in "\n" + boxed.out("run", job(boxed, main))


def test_an_image_that_is_always_pulled_needs_its_registry_and_is_named_if_that_fails(yard, boxed):
    yard.podman("tag", BOX, yard.private)
    init = sh("true", "first", image=yard.private, imagePullPolicy="Always")
    assert f"could not pull the image {yard.private}: init" in boxed.run("run", job(boxed, sh("true"), init)).stderr


def test_a_pull_secret_is_the_login_and_a_shelf_can_be_in_memory(yard, boxed):
    text = json.dumps({"auths": {yard.registry: {"username": USER, "password": PASSWORD}}})
    name = apply(boxed, Secret={"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": text}})
    main = sh("pwd; df -k /fast | awk 'NR == 2 { print $1, $2 }'", image=yard.private, workingDir="/new/it's")
    main |= {"volumeMounts": [at("fast", "/fast")], "securityContext": {"runAsUser": 0, "runAsGroup": 0}}
    volumes = [{"name": "fast", "emptyDir": {"medium": "Memory", "sizeLimit": "8Mi"}}]
    file = job(boxed, main, volumes=volumes, imagePullSecrets=[{"name": name}])
    assert boxed.out("run", file) == "/new/it's\ntmpfs 8192\n"


@pytest.mark.parametrize(("key", "file"), [("runAsUser", "subuid"), ("runAsGroup", "subgid")])
def test_an_id_that_the_account_cannot_have_is_named(boxed, key, file):
    done = boxed.run("run", job(boxed, sh("true", securityContext={key: 2_000_000_000})))
    assert f". {key} 2000000000 needs subordinate ids for the account (/etc/{file}). " in done.stderr


def test_a_secret_stays_out_of_the_diagnosis(site):
    env = [{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": belongings(site), "key": "token"}}}]
    main = sh('echo "CUDA error: the key $TOKEN is bad" >&2; exit 1', env=env)
    number = site.out("submit", "--no-image", job(site, main)).strip()
    site.reaches(number, "failed")
    assert "the key *** is bad" in (diagnosis := json.dumps(site.json("show", number)["diagnosis"]))
    assert "hush" not in diagnosis


def test_what_cannot_run_is_refused_with_what_to_do(site):
    def refusal(main, who=site, **more):
        return who.refused("submit", "--no-image", job(site, main, **more))

    name = belongings(site)
    misspelt = [{"name": "A", "valueFrom": {"configMapKeyRef": {"name": name, "key": "RATES"}}}]
    assert 'has no key "RATES". Did you mean "RATE"?' in refusal(sh("true", env=misspelt))
    theirs = sh("true", envFrom=[{"secretRef": {"name": name}}])
    assert f"{(ada := site.person()).name} has none in queue normal. Make it first" in refusal(theirs, ada)
    mounting = sh("true", volumeMounts=[at("claim", "/data")])
    assert 'PersistentVolumeClaim "absent"' in refusal(mounting, volumes=[claim("absent")])
    assert "states no command" in refusal({"name": "main", "image": BOX, "args": ["x"]})
    assert "Only Kubernetes can honour runtimeClassName" in refusal(sh("true"), runtimeClassName="kata")
    assert "hostNetwork, and that needs an admin's consent" in refusal(sh("true"), ada, hostNetwork=True)
    host = [{"name": "claim", "hostPath": {"path": str(site.folder)}}]
    guest = site.person(admin=True, account=False)
    assert "cannot have the hostPath" in guest.refused("submit", job(site, mounting, volumes=host))
    assert "cannot have privileged" in site.refused(
        "submit", job(site, sh("true", securityContext={"privileged": True}))
    )


def test_an_admin_gets_a_host_path_and_a_volume_flag_beats_a_claim(site):
    volume = site.client.create_volume(unique()).name
    site.client.write_file(f"{volume}:x", b"volume\n")
    site.write("x", "host\n")
    main = sh("cat /host/x /data/x", volumeMounts=[at("host", "/host"), at("claim", "/data")])
    volumes = [{"name": "host", "hostPath": {"path": str(site.folder)}}, claim("absent")]
    assert (
        site.out("run", "--no-image", f"--volume={volume}:/data", job(site, main, volumes=volumes)) == "host\nvolume\n"
    )


def test_a_guest_gets_no_sub_path_in_a_claim(boxed):
    file = job(boxed, sh("true", volumeMounts=[at("claim", "/data", subPath="a")]), volumes=[claim(belongings(boxed))])
    assert 'The subPath "a" needs a Unix account' in boxed.person(account=False).refused("submit", file)
