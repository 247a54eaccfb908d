from corral.backends.protocol import Pressure
from corral.config.settings import Thresholds
from corral.service.thresholds import judge


def test_load_costs_one_job_at_each_look_and_lets_go_only_well_below():
    thresholds, overloaded, seen = Thresholds(load=2, resume_load=1), False, []
    for load in (1.5, 2.5, 2.1, 1.5, 0.9, 1.5):
        verdict = judge(thresholds, Pressure(load, None), overloaded)
        overloaded = verdict.reason is not None
        seen.append((overloaded, verdict.suspends))
    assert seen == [(False, 0), (True, 1), (True, 1), (True, 0), (False, 0), (False, 0)]
