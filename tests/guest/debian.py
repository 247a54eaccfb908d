"""A Debian 12 root file system in a folder, from the host's mirror. It needs root, but mounts nothing."""

import os
import stat
import subprocess

RELEASE = "bookworm"
BACKPORTS = f"{RELEASE}-backports"
DEVICES = {"null": (1, 3), "zero": (1, 5), "random": (1, 8), "urandom": (1, 9)}
FIRST = ("base-passwd", "base-files", "dpkg", "libc6", "perl-base", "mawk", "debconf")  # others' scripts assume these


def run(*command, **options):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command[:4]} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
    return done.stdout


class Apt:
    """The host's apt with its proxy and keys, but with lists and downloads of its own in `folder`."""

    def __init__(self, folder):
        self._folder = folder
        (folder / "lists/partial").mkdir(parents=True)
        (folder / "status").touch()
        mirrors = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian").split()
        assert mirrors, "The guest is built from the host's Debian mirror, and apt knows none. Run: apt-get update"
        (folder / "sources.list").write_text("".join(f"deb {mirrors[0]} {one} main\n" for one in (RELEASE, BACKPORTS)))
        (folder / "apt.conf").write_text(
            f'Dir::State "{folder}"; Dir::State::status "{folder}/status"; Dir::Cache "{folder}";\n'
            f'Dir::Etc::sourcelist "{folder}/sources.list"; Dir::Etc::sourceparts "/dev/null";\n'
            'APT::Install-Recommends "false"; APT::Sandbox::User "root";\n'
            "#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
        )
        self._get("update", "--error-on=any")

    def fetch(self, packages, into):
        """With all that they depend on."""
        (into / "partial").mkdir(parents=True)
        self._get("install", "--download-only", f"--option=Dir::Cache::archives={into}", *packages)
        return sorted(into.glob("*.deb"))

    def fetch_alone(self, package, into):
        into.mkdir()
        self._get("download", package, cwd=into)
        return next(into.glob("*.deb"))

    def kernel(self):
        """The package of the cloud kernel, which finds an NVMe disk without an initrd."""
        facts = run("apt-cache", "-c", self._folder / "apt.conf", "depends", "linux-image-cloud-amd64")
        return facts.partition("Depends:")[2].split()[0]

    def _get(self, *words, **options):
        run("apt-get", "-c", self._folder / "apt.conf", "--yes", *words, **options)


def lay_out(root):
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")


def unpack(root, debs):
    """The files alone. No script of a package runs."""
    for deb in debs:
        run("sh", "-c", 'dpkg-deb --fsys-tarfile "$0" | tar --extract --keep-directory-symlink -C "$1"', deb, root)


def inside(root, *command):
    env = {"PATH": "/usr/sbin:/usr/bin", "LANG": "C.UTF-8", "DEBIAN_FRONTEND": "noninteractive"}
    return run("/usr/sbin/chroot", root, *command, env=env)


def bootstrap(apt, root, packages):
    """As debootstrap does, which however mounts /proc."""
    lay_out(root)
    debs = apt.fetch(["?essential", "mawk", "usr-is-merged", *packages], root / "debs")
    unpack(root, debs)
    for name, numbers in DEVICES.items():
        os.mknod(root / "dev" / name, stat.S_IFCHR, os.makedev(*numbers))
        (root / "dev" / name).chmod(0o666)
    (policy := root / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")  # no service may start on the host
    policy.chmod(0o755)
    (root / "usr/bin/awk").symlink_to("mawk")
    dpkg = ("dpkg", "--force-depends", "--force-unsafe-io", "--force-confold")
    paths = {deb.name.partition("_")[0]: f"/debs/{deb.name}" for deb in debs}
    for name in FIRST:
        inside(root, *dpkg, "--install", paths.pop(name))
    inside(root, *dpkg, "--unpack", *paths.values())
    inside(root, *dpkg, "--configure", "--pending")
    inside(root, "rm", "-r", "/debs")
