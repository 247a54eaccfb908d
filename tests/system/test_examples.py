import re

from tests.harness import ROOT, need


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
