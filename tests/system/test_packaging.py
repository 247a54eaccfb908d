import subprocess
import sys
import sysconfig
import venv

from tests.harness import ROOT


def test_the_wheel_runs_a_job_outside_the_checkout(make_site, tmp_path):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT]  # the wheel from the sdist
    subprocess.run(build, check=True, capture_output=True)
    venv.create(place := tmp_path / "venv", symlinks=True)
    (packages,) = place.glob("lib/*/site-packages")
    pip = [sys.executable, "-m", "pip", "--python", place / "bin/python", "install", "--no-deps", "--no-index"]
    subprocess.run([*pip, *tmp_path.glob("*.whl")], check=True, capture_output=True)
    # The libraries are borrowed. A folder that a .pth file adds has its own .pth files ignored, the checkout's too.
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))

    site = make_site()
    script = f'{place}/bin/corral run -- sh -c \'tr "\\0" " " < /proc/$PPID/cmdline\''
    done = subprocess.run(script, shell=True, env=site.env, cwd=site.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert str(packages) in done.stdout
