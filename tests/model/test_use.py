import pytest

from corral.model.resources import Resources
from corral.model.use import Gauge, Sample, Use, plot

ASKED = Resources(gpus=2, millicpus=4000, memory=100)


def steady(begin, end, cpus, step=10, **more):
    return [Sample.of(at, at + step, Use(cpus, **more)) for at in range(begin, end, step)]


def test_tasks_that_run_together_add_up_and_so_do_their_requests():
    gpus = {"gpus": (100, 50), "gpu_memory": 30, "gpu_capacity": 80}
    curves = plot([(ASKED, steady(0, 30, 1, **gpus)), (ASKED, steady(10, 20, 2, **gpus))], 100).curves
    cpus = curves[Gauge.CPUS]
    assert (cpus.means, cpus.requests, cpus.mean, cpus.peak) == ((1, 3, 1), (4, 8, 4), pytest.approx(5 / 3), 3)
    assert (curves[Gauge.GPUS].means, curves[Gauge.GPU_MEMORY].requests) == ((1.5, 3, 1.5), (80, 160, 80))
    assert Gauge.MEMORY not in curves


def test_tasks_that_take_turns_count_as_one_however_coarse_the_plot():
    cpus = plot([(ASKED, steady(0, 50, 1)), (ASKED, steady(50, 100, 3))], 1).curves[Gauge.CPUS]
    assert (cpus.means, cpus.peaks, cpus.requests) == ((2,), (3,), (4,))


@pytest.mark.parametrize("most", [1000, 10])
def test_a_gap_stays_and_is_no_part_of_the_mean(most):
    found = plot([(ASKED, steady(0, 300, 1) + steady(700, 1000, 3))], most)
    assert sum(end - begin for begin, end in found.stretches) == 600
    assert found.curves[Gauge.CPUS].mean == 2


def test_what_is_unknown_for_a_while_is_not_taken_for_zero():
    samples = steady(0, 10, None, memory=1) + steady(10, 20, 2, memory=1)
    assert plot([(ASKED, samples)], 9).curves[Gauge.CPUS].means == (None, 2)
    assert plot([(ASKED, samples)], 1).curves[Gauge.CPUS].means == (2,)
