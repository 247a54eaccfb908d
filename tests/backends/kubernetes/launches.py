"""The objects for a job, by way of the service's own `Launches`, with plain values in place of the store."""

import base64
from dataclasses import replace
from types import SimpleNamespace

from corral import formats
from corral.backends.kubernetes.names import Names
from corral.backends.kubernetes.pods.blueprints import Blueprints
from corral.backends.protocol import Bind, Workspace
from corral.config.kubernetes import KubernetesSection
from corral.model.belongings import Secret
from corral.model.job import Attempt, Job, JobId, Task, TaskKey
from corral.model.pods import Bundle, Identity
from corral.model.spec import Origin
from corral.service.callers import Caller
from corral.service.in_pods import InPods
from corral.service.launches import Launches
from corral.service.pods import Pods

NAMES = Names("0123456789abcdef")
STORED = "stored-s3cret"


def read(text):
    reading = formats.read_jobs(text)
    assert not reading.errors, reading.errors
    return reading.jobs[0]


def planner(mode="owner", products=None, **settings):
    return Blueprints(NAMES, KubernetesSection.model_construct(mode=mode, **settings), products)


def blueprints(spec, mode="owner", admin=False, bundles=None, pod_life=None, products=None, **settings):
    """One for each task. `bundles` are the data of the Secrets and ConfigMaps that Corral holds, by name."""
    plans, owner = planner(mode, products, **settings), Caller("ada", admin, account="root")
    spec = InPods().settle(replace(owner, admin=True), replace(spec, name=spec.name or "job", queue="normal"))[0]
    job = Job(JobId(7, 3 if spec.array else None), spec, "ada", 0.0)
    places = [(role, index) for role in spec.roles for index in range(role.replicas)]
    tasks = tuple(
        Task(TaskKey(job.id, 1, role.name, index), plans.placement("a", role, not rank, job, index), 0.0)
        for rank, (role, index) in enumerate(places)
    )

    def bundle(_user, _queue, kind, name):
        return Bundle(Identity(kind, name), bundles[name]) if name in (bundles or ()) else None

    def binds(_owner, mounts, _account):
        return tuple(Bind(one.name, f"claim-{one.name.lower()}", one.target, one.read_only) for one in mounts)

    volumes = SimpleNamespace(binds=binds, cluster=None)
    provisions = SimpleNamespace(
        roster=SimpleNamespace(caller=lambda _: owner, find=lambda _: None),
        snapshots=SimpleNamespace(workspace=lambda *_: Workspace("store", "snapshot")),
        pods=Pods(SimpleNamespace(bundle=bundle, volume_of=lambda _, name: name), volumes),
        volumes=volumes,
        in_pods=InPods(pod_life),
    )
    stored = [Secret(name, STORED, 0.0) for name in spec.stored_secrets]
    reader = SimpleNamespace(origin=lambda _: Origin("/"), secrets=lambda _: stored)
    backend, logs = SimpleNamespace(account=lambda _: None, nodes=()), SimpleNamespace(path=str)
    job = replace(job, tasks=tasks, attempts=(Attempt(1, 0.0),))
    gang = Launches(reader, backend, logs, 30.0, {}, provisions).prepare(job, tasks[:3])
    return [plans.of(gang, task) for task in gang.tasks]


def objects(blueprint):
    return [blueprint.workload, *blueprint.secrets, *filter(None, [blueprint.service])]


def pod_of(blueprint):
    workload = blueprint.workload
    return workload["spec"]["template"] if workload["kind"] == "Job" else workload


def hidden(blueprint):
    return [base64.b64decode(value).decode() for secret in blueprint.secrets for value in secret["data"].values()]
