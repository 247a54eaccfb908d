import pytest

from corral.config import NodeSettings, Settings, read_config
from corral.model.cluster import Queue
from corral.model.errors import Refusal
from corral.model.resources import Quota


def read(text):
    return read_config(text.encode(), "corral.yaml")


def errors(text):
    with pytest.raises(Refusal) as caught:
        read(text)
    return str(caught.value).splitlines()


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "---\n", "{}", "queues:\nnodes:\n", "backend: local"])
def test_a_file_that_sets_nothing_gives_the_defaults(text):
    assert read(text) == Settings(("127.0.0.1", 0), (), (Queue("default", default=True),), 30.0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_key_is_read(encoding):
    text = """
listen: 0.0.0.0:8080
nodes:
  - {name: a, cpus: 7.5, memory: 64Gi, gpus: 4, gpu_model: 4090}
  - name: 007
queues:
  short:
  normal: {default: true, default_time: 24h, max_time: 7d}
stop_grace: 0
"""
    assert read_config(text.replace("\n", "\r\n").encode(encoding), "corral.yaml") == Settings(
        listen=("0.0.0.0", 8080),
        nodes=(NodeSettings("a", 7500, 64 * 2**30, 4, "4090"), NodeSettings("007", None, None, 0, None)),
        queues=(Queue("short"), Queue("normal", True, 86400, 7 * 86400)),
        stop_grace=0.0,
    )


def test_the_file_beats_its_preset_key_by_key():
    settings = read("preset: satori\nqueues:\n  normal: {queued_per_user: none, max: {gpus: 8, memory: 1Ki}}\n  more:")
    normal, interactive, more = settings.queues
    assert normal == Queue("normal", default=True, eligible_per_user=4, max=Quota(gpus=8, memory=1024))
    assert (interactive.queued_per_user, more, settings.policy) == (100, Queue("more"), "easy")


def test_the_first_queue_is_the_default_when_none_says_so():
    assert read("queues:\n  b:\n  a:\n").queues == (Queue("b", default=True), Queue("a"))


@pytest.mark.parametrize("address", ["[::1]:80", '"[::1]:80"', "[::1]:80  # loopback"])
def test_an_ipv6_address_needs_no_quotes(address):
    assert read(f"listen: {address}\n").listen == ("::1", 80)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("listen: 8080", 1, "is not HOST:PORT"),
        ("listen: localhost:70000", 1, "above 65535"),
        ("listen: '[nowhere]:1'", 1, "is not HOST:PORT"),
        ("backend: kubernets", 1, 'Did you mean "kubernetes"?'),
        ("backend: kubernetes\nnodes: [{name: a}]", 2, "the nodes are the cluster's"),
        ("backend: kubernetes\nthresholds: {load: 2}", 2, "Take thresholds out"),
        ("kubernetes:\n  mode: tennant", 2, 'Did you mean "tenant"?'),
        ("kubernetes:\n  namespace: My_Lab", 2, "cannot name a namespace"),
        ("kubernetes:\n  storage_class: a/b", 2, "cannot name a StorageClass"),
        ("kubernetes:\n  start_timeout: 600", 2, "needs a unit"),
        ("kubernetes:\n  start_timeout: 0s", 2, "is no time at all"),
        ("alerts:\n  idle_after: 0", 2, "is no time at all"),
        ("disk_alert:\n  every: 0s", 2, "is no time at all"),
        ("limits:\n  session: 0", 2, "is no time at all"),
        ("kubernetes:\n  volume_size: 0", 2, "leaves no room"),
        ("kubernetes:\n  kube_config: x", 2, 'Did you mean "kubeconfig"?'),
        ("colour: red", 1, "The keys are preset, policy, listen, backend, kubernetes, database, "),
        ("preset: satory", 1, 'Did you mean "satori"?'),
        ("queues:\n  a:\n    max: {gpus: 2}\n    guarantee: {gpus: 4}", 4, "4 GPUs is above the max of 2 GPUs"),
        ("queues:\n  a: {eligible_per_user: 0}", 2, "too small"),
        ("queues:\n  a: {max: 4}", 2, "must be a mapping"),
        ("stop_grace: 30", 1, "needs a unit"),
        ("nodes: []", 1, "nodes is empty"),
        ("nodes: {a: {gpus: 1}}", 1, "nodes must be a list"),
        ("nodes:\n- name: a\n- name: a", 3, 'Two nodes are named "a"'),
        ("nodes:\n- gpus: 1", 2, 'needs a value for "name"'),
        ("nodes:\n- {name: a, memory: 0}", 2, "no room"),
        ("queues: [a, b]", 1, "queues must be a mapping"),
        ("queues:\n  a b:", 2, "not a valid name"),
        ("queues:\n  a: {default: true}\n  b: {default: true}", 3, "Only one queue"),
        ("queues:\n  a:\n    default_time: 2h\n    max_time: 1h", 3, "2h is longer than max_time 1h"),
        ("stop_grace: 1s\n---\nstop_grace: 2s", 3, "second document"),
        ("just words", 1, "must be a mapping"),
        ("nodes:\n\t- name: a", 2, "tab"),
    ],
)
def test_a_mistake_gets_one_line(text, line, words):
    [error] = errors(text)
    assert error.startswith(f"corral.yaml:{line}: ")
    assert words in error


def test_the_section_kubernetes_counts_only_under_that_backend():
    section = (
        "kubernetes: {kubeconfig: ~/nrp, context: n, namespace: lab, mode: Tenant, max_idle: 1h, volume_size: 1Ti}"
    )
    cluster, usual = read(f"backend: kubernetes\n{section}").kubernetes, read("backend: kubernetes").kubernetes
    assert (cluster.kubeconfig, cluster.context, cluster.namespace, cluster.is_tenant) == ("~/nrp", "n", "lab", True)
    assert (cluster.max_idle, cluster.volume_size) == (3600, 2**40)
    assert read("backend: kubernetes\nkubernetes: {gpu_use_every: None}").kubernetes.gpu_use_every is None
    assert (usual.kubeconfig, usual.is_tenant, usual.start_timeout, read(section).kubernetes) == (
        None,
        False,
        600,
        None,
    )


def test_all_errors_come_at_once_in_order():
    assert errors("nodes:\n- {name: a, memory: 32 gigs}\n- {name: a, gpu: 1}\nListen: x:1\n") == [
        'corral.yaml:2: memory "32 gigs" is not a size. Write it like 32Gi or 512Mi.',
        'corral.yaml:3: "gpu" is not a key of item 2 of nodes. Did you mean "gpus"?',
        'corral.yaml:3: Two nodes are named "a".',
        'corral.yaml:4: "Listen" is not a known key. Did you mean "listen"?',
    ]


def test_a_pattern_is_checked_by_the_engine_that_runs_it():
    with pytest.raises(Refusal, match="not a regular expression"):
        read_config(b"diagnosis: [{code: odd, message: x, pattern: 'a{id}'}]", "corral.yaml")


def test_the_logs_settings_keep_their_defaults_and_name_their_faults():
    log = read("log: {format: JSON}").log
    assert (log.format, log.level, log.file_size) == ("json", "info", 20 * 2**20)
    assert errors("log:\n  file_size: 1Ki\n  formt: json\n") == [
        'corral.yaml:2: file_size "1Ki" is too small for a log. The least is 64Ki.',
        'corral.yaml:3: "formt" is not a key of log. Did you mean "format"?',
    ]
