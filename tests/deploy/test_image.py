"""The server's image, as far as podman can build it with no registry and no packages."""

import shutil

from tests.harness import ROOT

# These stand in for the programs that fetch. The build's Python notes what it was given.
BASE = """FROM localhost/box
COPY stub /bin/apt-get
COPY stub /bin/useradd
COPY python3 /bin/python3
RUN rm /bin/mkdir
COPY stub /bin/mkdir
"""
PYTHON = """#!/bin/sh
busybox mkdir -p /opt/corral/bin && cp /bin/useradd /opt/corral/bin/pip && ls /source > /opt/corral/given
"""


def test_the_build_gets_each_file_that_it_copies(yard):
    (folder := yard.root / "build").mkdir()
    for name, text in {"Containerfile": BASE, "stub": "#!/bin/sh\n", "python3": PYTHON}.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    source = folder / "source"  # the checkout may be closed to podman's account
    for name in ("deploy", "src"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__", "vendor"))
    for file in filter(lambda one: one.is_file(), ROOT.iterdir()):
        shutil.copy(file, source)
    yard.hand_over(folder)
    build = ("build", "--pull-never", "--network=host", "--layers=false")
    yard.podman(*build, "--tag=localhost/base", folder)
    try:
        file = source / "deploy/Containerfile"
        yard.podman(*build, "--build-arg=BASE=localhost/base", f"--file={file}", "--tag=localhost/server", source)
        run = ("run", "--rm", "--network=host", "--user=0:0", "--entrypoint=cat", "localhost/server")
        given = ["LICENSE", "README.md", "hatch_build.py", "pyproject.toml", "requirements-dev.txt", "src"]
        assert yard.podman(*run, "/opt/corral/given").split() == given
        assert yard.podman(*run, "/opt/corral/entrypoint.sh") == (ROOT / "deploy/entrypoint.sh").read_text()
    finally:
        yard.podman("rmi", "--ignore", "localhost/server", "localhost/base")
