import re
import shutil

from tests.harness import ROOT, need
from tests.lsf import Lsf

MPI_ON_LOOPBACK = {"OMPI_MCA_oob_tcp_if_include": "lo", "OMPI_MCA_btl_tcp_if_include": "lo"}
MPI_ON_LOOPBACK |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


def run_example(site, name, *flags):
    return site.out("run", "job.yaml", *flags, cwd=ROOT / "examples" / name)


def assert_two_workers_learnt_one_model(printed):
    losses = [float(loss) for loss in re.findall(r"loss ([\d.]+)", printed)]
    one, other = re.findall(r"accuracy ([\d.]+)%.* weight norm ([\d.]+)", printed)
    assert losses[-1] < losses[0] / 5
    assert one == other
    assert float(one[0]) > 90


def test_the_demo_trains_on_digits(site):
    assert_two_workers_learnt_one_model(run_example(site, "digits"))


def test_a_bare_torchrun_trains_with_gloo(site):
    need("torch", module=True)
    assert_two_workers_learnt_one_model(run_example(site, "pytorch-ddp"))


def test_a_bare_torchrun_starts_a_process_for_each_gpu(site):
    need("torch", module=True)
    command = ["torchrun", "--no-python", "sh", "-c", "echo $RANK/$WORLD_SIZE/$CUDA_VISIBLE_DEVICES"]
    printed = site.out("run", "--replicas", "2", "--gpus", "2", "--", *command)
    assert sorted(re.findall(r"\d/\d/\S+", printed)) == ["0/4/0,1", "1/4/0,1", "2/4/2,3", "3/4/2,3"]


def test_the_openpai_job_ends_when_its_worker_has_fitted_the_line(site):
    assert "[worker.0] y = 3.00x + 1.00\n" in run_example(site, "openpai", "--no-image")


def run_lsf_example(site, name, env):
    shutil.copytree(ROOT / "examples", site.folder / "examples")
    folder = site.folder / "examples" / name
    done = Lsf(site).run("bsub -K < job.lsf", cwd=folder, env=site.env | env, timeout=200)
    (output,) = folder.glob("*.out")
    assert done.returncode == 0, output.read_text()
    return output.read_text()


def test_blaunch_starts_pytorch_on_two_hosts(site):
    need("torch", module=True)
    printed = run_lsf_example(site, "lsf-pytorch", {})
    assert sorted(re.findall(r"rank (\d) of 4", printed)) == ["0", "1", "2", "3"]
    ((accuracy, _),) = set(re.findall(r"accuracy ([\d.]+)%, weight norm ([\d.]+)", printed))
    assert float(accuracy) > 90


def test_mpirun_reaches_the_second_host_through_blaunch(site):
    need("mpirun")
    printed = run_lsf_example(site, "lsf-mpi", MPI_ON_LOOPBACK)
    assert re.search(r"4 ranks on (a a b b|b b a a): y = 3.00x \+ 1.00\n", printed)


def test_mpirun_knows_the_slots_of_one_host(site):
    need("mpirun")
    printed = Lsf(site).output_of("-n 3 -m b", "mpirun printenv CORRAL_NODE", env=site.env | MPI_ON_LOOPBACK)
    assert printed == "b\n" * 3
