"""A site on each backend, with the few things that a test must do in another way there."""

from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from tests.harness import Site, until
from tests.nodes.sites import QUEUES, ClusterSite


class Place(Site):
    image, with_bash, gpus, patience = "busybox", "debian", 8, 60
    flags = ()  # for a command
    file_flags = ()  # for a file that names an image

    def submit(self, script, *flags):
        return super().submit(script, *self.flags, *flags)

    def begin(self, script, *flags):
        """A job, once it has printed a line."""
        self.log(job := self.submit(script, *flags), 1)
        self.reaches(job, "running")
        return job

    def end(self, job):
        found = self.client.wait(job, self.patience)
        return found.state, found.exit_code

    def log(self, job, count=0, **which):
        """Its lines, once there are so many."""

        def read():
            return b"".join(self.client.logs(job, **which)).decode()

        return until(lambda: (text := read()).count("\n") >= count and [text], self.patience)[0].splitlines()


class Local(Place):
    file_flags = ("--no-image",)

    def is_frozen(self, job):
        return psutil.Process(int(self.log(job)[0])).status() == psutil.STATUS_STOPPED

    def let_go_unseen(self, job):
        """Makes the file `go` for a task, and waits for its end, with no help from the server."""
        self.write("go")
        until(lambda: not self.remains(f"CORRAL_JOB_ID={job}"))

    def remains(self, *marks):
        wanted = {mark.encode() for mark in (f"CORRAL_JOB_HOME={self.home}", *marks)}
        return [process.name for process in Path("/proc").glob("[0-9]*") if wanted <= set(_variables(process))]


class Cluster(Place, ClusterSite):
    def __init__(self, root, plane, mode, **options):
        self.flags = ("--image", self.image)
        settings = QUEUES.replace("default: true", f"default: true, image: '{self.image}'")
        super().__init__(root, plane, mode, settings=settings, **options)

    def is_frozen(self, job):
        return "(stopped)" in self._within(job, "grep", "State", f"/proc/{self.log(job)[0]}/status")

    def let_go_unseen(self, job):
        self._within(job, "touch", "go")
        until(lambda: self._pod(job)["status"]["phase"] != "Running", self.patience)

    def remains(self):
        """Claims outlast jobs, and the pod that reaches their files stays for a while."""
        return [
            name for name in self.leftovers() if not name.startswith("persistentvolumeclaims/") and "porter" not in name
        ]

    def _pod(self, job):
        [pod] = self.objects("pods", f"corral/job={job}")
        return pod

    def _within(self, job, *command):
        return self.plane.kubectl(
            "-n", self.namespace, "exec", self._pod(job)["metadata"]["name"], "--", *command
        ).stdout


@contextmanager
def on_a_real_node(root, mode="owner"):
    from tests.guest.node import cluster
    from tests.guest.node_image import BUSYBOX, PYTHON

    class Real(Cluster):
        image, with_bash, gpus, patience = BUSYBOX, PYTHON, 4, 200

    with cluster(gpus=4) as node:
        options = {"nodes": node, "kubernetes": {"helper_image": PYTHON}}
        with closing(Real(root, node.plane, mode, **options)) as place:
            yield place


def _variables(process):
    try:
        return (process / "environ").read_bytes().split(b"\0")
    except OSError:
        return []
